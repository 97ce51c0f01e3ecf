import CofferTesting
import Glibc

/// Uses the table `secrets`, and stops at points where its parent scans its memory.
enum MemoryScenario: String {
  case ordinaryUse
  /// A will-close hook, a read with an open cursor and a write never return.
  case everythingStuck
  /// A write that has touched only open data runs right through the lock.
  case writeOutlivesLock

  func run(_ child: Child) async throws {
    let vault = try await Vault.open(
      at: child.directory + "/vault",
      unlockingWith: Passphrase(contentsOfFile: child.directory + "/passphrase"),
      configuration: child.configuration)
    // The values stay inside SQLite: those handed to an application are its own to wipe.
    try await vault.write { db in
      try db.execute("INSERT INTO secrets (value) SELECT value FROM secrets ORDER BY value DESC")
      try? db.execute("INSERT INTO secrets SELECT * FROM secrets")
    }
    _ = try await vault.read {
      try $0.fetchAll(Int.self, "SELECT length(upper(value)) FROM secrets ORDER BY lower(value)")
    }
    await startStuckWork(on: vault)
    pause(at: "unlocked")
    await vault.lock()
    pause(at: "locked")
  }

  private func startStuckWork(on vault: Vault) async {
    guard self != .ordinaryUse else { return }
    let (started, signal) = AsyncStream.makeStream(of: Void.self)
    @Sendable func hang() {
      signal.yield()
      sleep(1_000)
    }
    var events = started.makeAsyncIterator()
    Task {
      try await vault.write { db in
        try db.execute(
          self == .everythingStuck
            ? "UPDATE secrets SET value = value || '!'" : "INSERT INTO notes VALUES ('open')")
        hang()
      }
    }
    await events.next()
    guard self == .everythingStuck else { return }
    vault.onWillClose(.complete) {
      await withUnsafeContinuation { (_: UnsafeContinuation<Void, Never>) in }
    }
    Task {
      try await vault.read { db in
        let cursor = try db.cursor(Int.self, "SELECT length(value) FROM secrets ORDER BY value")
        _ = try cursor.next()
        withExtendedLifetime(cursor, hang)
      }
    }
    await events.next()
  }

  private func pause(at point: String) {
    say(point)
    _ = readLine()
  }
}
