import Foundation
import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

@Suite struct HoldTests {
  @Test func anUnlockDoesNotTakeOverTheKeysOfAHoldThatEndsMeanwhile() async throws {
    let fixture = try await Fixture.pharmacy()
    let (vault, hold) = (fixture.vault, try fixture.vault.hold())
    let keys = try vault.keyring.withAllKeys(fixture.passphrase) { $0 }
    await vault.lock()
    let opening = try vault.store.prepareOpening(with: keys)
    await hold.release()
    #expect(vault.store.install(opening) == nil)

    try await vault.unlock()
    try await vault.files.put(
      Data("scan"), as: "scan",
      options: FileOptions(.highlySensitive, protection: .completeUnlessOpen, retention: .forever))
    #expect(try await fixture.second().files.get("scan")?.text == "scan")
  }

  @Test func onlyTheHolderKeepsTheClassAndOnlyUntilTheLastRelease() async throws {
    let fixture = try await Fixture(schema: heldSchema)
    let vault = fixture.vault
    let (first, second) = (try vault.hold(), try vault.hold())
    await vault.lock()
    #expect(failureNow(vault.hold)?.code == .locked)
    for round in 1...3 {
      try await first.write {
        try $0.execute("INSERT INTO held VALUES (\(round)); INSERT INTO plain VALUES (1)")
      }
      try await vault.execute("INSERT INTO plain VALUES (2)")
    }
    #expect(await failure { try await vault.lines("SELECT * FROM held") }?.code == .locked)
    #expect(
      await failure { try await first.read { try $0.fetchAll("SELECT * FROM closing") } }?.code
        == .locked)
    await first.release()
    #expect(await failure { try await first.read { _ in } }?.code == .misuse)
    #expect(try await second.read { try $0.fetchAll(Int.self, "SELECT n FROM held") } == [1, 2, 3])
    #expect(try await VaultProcess.all(at: vault.path).map(\.holdCount) == [1])
    await second.release()
    #expect(
      try FileSystem.stamp(of: fixture.file("sensitive.complete-unless-open.db-wal"))?.size == 0)
    try await vault.unlock()
    #expect(
      try await vault.lines("SELECT count(*) FROM held UNION ALL SELECT count(*) FROM plain") == [
        "3", "6",
      ])
  }

  @Test(arguments: [true, false])
  func aHoldersTransactionRunsThroughTheLock(writes: Bool) async throws {
    let fixture = try await Fixture(schema: heldSchema)
    let hold = try fixture.vault.hold()
    let (begun, locked) = (Signal(), Signal())
    let body: @Sendable (Reader) throws -> Int? = { db in
      _ = try db.fetchAll("SELECT * FROM held")
      begun.fire()
      locked.block()
      try (db as? Writer)?.execute("INSERT INTO held VALUES (1)")
      return try db.fetchOne(Int.self, "SELECT count(*) FROM held")
    }
    let running = Task { writes ? try await hold.write(body) : try await hold.read(body) }
    await begun.wait()
    await fixture.vault.lock(within: .zero)
    locked.fire()
    #expect(try await running.value == (writes ? 1 : 0))
  }

  @Test func aTransactionDoesNotOutliveItsHold() async throws {
    let fixture = try await Fixture(
      schema: heldSchema, configuration: .with { $0.gracePeriod = .milliseconds(10) })
    let hold = try fixture.vault.hold()
    await fixture.vault.lock()
    let (begun, released) = (Signal(), Signal())
    let running = Task {
      await failure {
        try await hold.write { db in
          try db.execute("INSERT INTO held VALUES (1)")
          begun.fire()
          released.block()
        }
      }
    }
    await begun.wait()
    await hold.release()
    released.fire()
    #expect(await running.value?.code == .locked)
  }

  @Test func aHoldLastsOverSeveralLocksAndOtherProcesses() async throws {
    let fixture = try await Fixture(schema: heldSchema)
    try await fixture.vault.withHold { hold in
      for _ in 0..<2 {
        await fixture.vault.lock()
        let other = try await fixture.second()
        try await other.execute("INSERT INTO held VALUES (0)")
        try await hold.write { try $0.execute("INSERT INTO held VALUES (1)") }
        await other.close()
        try await fixture.vault.unlock()
      }
    }
    #expect(try await fixture.vault.lines("SELECT group_concat(n, '') FROM held") == ["0101"])
  }

  @Test func aTransferOfAFileGoesOnThroughALock() async throws {
    let fixture = try await Fixture()
    let (vault, rounds) = (fixture.vault, Recorder<Int>())
    let pieces = AsyncStream<Data> {
      rounds.add(0)
      if rounds.values.count == 2 { await vault.lock() }
      return rounds.values.count <= 2 ? Data(count: 100) : nil
    }
    let file = try await vault.files.put(
      contentsOf: pieces, as: "f", options: FileOptions(.sensitive, protection: .completeUnlessOpen)
    )
    #expect(file.size == 200 && vault.lockState == .locked)
    #expect(await failure { try await vault.files.get("f") }?.code == .locked)
    #expect(try await VaultProcess.all(at: vault.path).map(\.holdCount) == [0])
  }
}
