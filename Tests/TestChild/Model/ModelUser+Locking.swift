import Foundation
import TestSupport

/// The steps that lock, unlock, hold and reopen.
extension ModelUser {
  func lock() async throws {
    let limit = random.pick([Duration.zero, .milliseconds(20), nil])
    try await shared.lock { await $0.lock(within: limit) }
  }

  func lockOverTheSocket() async throws {
    try await shared.lock { vault in
      for process in try await VaultProcess.all(at: vault.path) where process.id == getpid() {
        try await process.lock()
      }
    }
  }

  func unlock() async throws {
    // Another task's lock may overtake it.
    _ = try await call(Access(mayNeed: .complete), mayCancel: false) { [shared] _ in
      try await shared.unlock()
    }
  }

  func reopen() async throws {
    try await shared.reopen()
    if random.below(2) == 0 { try await unlock() }
  }

  /// Works under a hold through a lock, and lets go of it at some moment of the next unlock.
  func holdThroughALock() async throws {
    let watched = shared.watch()
    guard let hold = try await call(Access(needs: .complete), mayCancel: false, { try $0.hold() })
    else { return }
    try await lock()
    let cell = cell(in: [.readings])
    let value = newValue()
    ledger[cell].insert(value)
    do {
      try await hold.write { try cell.store(value, $0) }
      ledger[cell] = [value]
      try ledger.observe(try await hold.read(cell.fetch), in: cell)
      for _ in 0..<10 {
        try ledger.observe(try await hold.fetchOne(Int.self, cell.query), in: cell)
      }
    } catch let error as CofferError {
      // Only a statement that is slow at another task's lock is ended.
      let isAllowed =
        watched().contains(.closed) || error.code == .busy
        || error.hint?.contains("rolled back") == true
      guard isAllowed else { throw Violation("A hold did not keep its data open: \(error)") }
    }
    let delay = UInt64(random.below(30_000)) * 1_000
    let release = Task {
      try? await Task.sleep(nanoseconds: delay)
      await hold.release()
    }
    try await unlock()
    await release.value
    try await read(cell)
  }

  /// A SQLite program with no key looks at a file that a read has open. It would remove the log, if it could write.
  func letAStrangerLook() async throws {
    let (begun, mayEnd) = (Signal(), Signal())
    let vault = shared.vault
    let read = Task {
      defer { begun.fire() }
      try await vault.read { db in
        _ = try db.fetchAll("SELECT 1 FROM settings")
        begun.fire()
        mayEnd.block()
        _ = try db.fetchAll("SELECT 1 FROM settings")
      }
    }
    await begun.wait()
    let look = try await Subprocess.run([
      "sqlcipher", "-readonly", vault.path + "/consumer-grade.none.db",
      "SELECT * FROM sqlite_master",
    ])
    mayEnd.fire()
    guard case .success = await read.result, !look.errors.contains("database is locked") else {
      return
    }
    throw Violation("Another program got into a file that was in use: \(look.errors)")
  }
}
