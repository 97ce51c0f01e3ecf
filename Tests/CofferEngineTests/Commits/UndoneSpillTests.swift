import TestSupport
import Testing

@testable import Coffer

/// A write that outgrows the cache, undoes a part and commits the rest leaves a log that can be read again.
@Suite struct UndoneSpillTests {
  private struct GivesUp: Error {}

  private static let rewrite = "UPDATE t SET bytes = randomblob(3000)"
  /// The second pass writes over frames of the first.
  private static let twoPasses = "\(rewrite); \(rewrite) WHERE id > 100"
  private static let twoPassesOverNewRows =
    "REPLACE INTO t SELECT id + 150, bytes, twin FROM t WHERE id <= 150; \(rewrite) WHERE id > 250"

  let fixture: Fixture
  var vault: Vault { fixture.vault }

  init() async throws {
    fixture = try await Fixture(
      schema: classed(
        """
        @low CREATE TABLE beside (n);
        @middle CREATE TABLE t (id INTEGER PRIMARY KEY, bytes, twin);
        CREATE TRIGGER refuses AFTER UPDATE OF twin ON t WHEN new.twin IS NULL BEGIN
          \(Self.twoPassesOverNewRows); SELECT RAISE(ABORT, 'no');
        END;
        WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 150)
        INSERT INTO t SELECT i, randomblob(3000), i FROM s;
        """),
      configuration: .with {
        $0.cacheSize = 64 << 10
        $0.checkpointFrames = 100_000
      })
  }

  /// Pages that were there before are written back. New ones are not, so that commit is shorter than what was undone.
  @Test(arguments: [twoPasses, twoPassesOverNewRows], [false, true])
  func afterASavepoint(undone: String, beginsTheLog: Bool) async throws {
    if beginsTheLog { await vault.scheduler.emptyLogs(of: Set(Compartment.all)) }
    try await vault.write { db in
      try? db.savepoint {
        try db.execute(SQL(raw: undone))
        throw GivesUp()
      }
      try db.execute("UPDATE t SET bytes = 'kept' WHERE id = 150")
      try db.execute("INSERT INTO beside VALUES (1)")
    }
    try await expectACrashToLoseNothing()
  }

  @Test func afterAStatementThatFails() async throws {
    try await vault.write { db in
      let error = #expect(throws: CofferError.self) {
        try db.execute("UPDATE t SET twin = NULL WHERE id = 75")
      }
      #expect(error?.code == .constraint)
      try db.execute("UPDATE t SET bytes = 'kept' WHERE id = 150")
    }
    try await expectACrashToLoseNothing()
  }

  @Test func amongNestedSavepointsAndRollbacks() async throws {
    for seed in 0..<(isTorture ? 300 : 12) {
      try await vault.write { db in
        var random = SeededGenerator(seed)
        try Self.change(db, depth: 2, &random)
        try db.execute("UPDATE t SET bytes = randomblob(3000) WHERE id = 150")
      }
      try? await vault.write { db in
        try db.execute(SQL(raw: Self.twoPasses))
        throw GivesUp()
      }
      try await expectACrashToLoseNothing()
      if seed % 3 == 2 { await vault.scheduler.emptyLogs(of: Set(Compartment.all)) }
    }
  }

  private static func change(_ db: Writer, depth: Int, _ random: inout SeededGenerator) throws {
    for _ in 0..<2 {
      guard depth > 0, random.below(3) > 0 else {
        let oneRow = "\(rewrite) WHERE id = \(1 + random.below(150))"
        try db.execute(SQL(raw: random.pick([oneRow, oneRow, twoPasses, twoPassesOverNewRows])))
        continue
      }
      do {
        try db.savepoint {
          try change(db, depth: depth - 1, &random)
          if random.below(3) > 0 { throw GivesUp() }
        }
      } catch is GivesUp {}
    }
  }

  /// Makes one more commit, which has to follow from the last, and opens a copy of the files as they are.
  private func expectACrashToLoseNothing() async throws {
    try await vault.execute("UPDATE t SET twin = twin + 1000 WHERE id = 1")
    let copy = try ScratchDirectory()
    try copyItem(vault.path, to: copy["vault"])
    let reopened = try await Vault.open(
      at: copy["vault"], unlockingWith: Passphrase(Fixture.passphraseText),
      configuration: vault.configuration)
    let rows = "SELECT id, hex(substr(bytes, 1, 8)), twin, (SELECT count(*) FROM beside) FROM t"
    let (found, committed) = try await (reopened.lines(rows), vault.lines(rows))
    #expect(Set(found).symmetricDifference(committed).count == 0)
    #expect(try await reopened.lines("PRAGMA integrity_check") == ["ok"])
    await reopened.close()
  }
}
