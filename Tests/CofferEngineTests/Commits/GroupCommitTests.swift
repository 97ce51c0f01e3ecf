import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

@Suite struct GroupCommitTests {
  /// Leaves a commit waiting for a sync that will fail, since its file has no log.
  func failNextSync(in vault: Vault) {
    vault.store.pool.endKeptSnapshots()
    _ = vault.store.commitLock.committing {
      vault.store.committer.addUnsynced(
        Compartment(.consumerGrade, .complete), mark: LogMark(salt: Array(1...8), frames: 0),
        publication: Publication())
    }
  }

  @Test func nothingTellsOfACommitThatIsNotOnDisk() async throws {
    let fixture = try await Fixture.pharmacy()
    let vault = fixture.vault
    failNextSync(in: vault)
    #expect(
      await failure {
        try await vault.execute("INSERT INTO patients (id, name) VALUES (1, 'again')")
      }?.code == .notFound)
    failNextSync(in: vault)
    let codes = Recorder<CofferError.Code?>()
    // A pinned read takes its snapshot from the logs themselves.
    let error = await failure {
      try await vault.scheduler.run(.pinnedRead) { transaction in
        for _ in 0..<2 {
          codes.add(failureNow { try Reader(transaction).fetchAll("SELECT 1") }?.code)
        }
      }
    }
    #expect(error?.code == .notFound && codes.values == [.notFound, .notFound])
    #expect(try await vault.lines("SELECT count(*) FROM patients") == ["1"])
    await vault.close()
  }

  @Test func noWritersFailureUndoesAnothers() async throws {
    struct Thrown: Error {}
    let fixture = try await Fixture(
      schema: classed(
        "@middle CREATE TABLE t (n INTEGER PRIMARY KEY, parent REFERENCES t DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (-1, NULL)"
      ), configuration: .with { $0.purgeInterval = nil })
    let (vault, runs, spinning) = (fixture.vault, Recorder<Int>(), Recorder<Int>())
    // No sync begins until every writer has had its turn.
    let (queued, maySync, acknowledged) = (Signal(), Signal(), Recorder<Int>())
    vault.scheduler.acknowledger.submit(maySync.block)
    let syncsBefore = vault.store.committer.syncCounts.syncs
    let leader = Task {
      try await vault.write { _ in
        runs.add(-1)
        queued.block()
      }
    }
    try await eventually { runs.values == [-1] }
    let writers = (0..<100).map { n in
      Task {
        try await vault.write { db in
          runs.add(n)
          try db.execute("INSERT INTO t VALUES (\(n), NULL)")
          switch n % 10 {
          case 1: throw Thrown()
          case 3: try db.execute("INSERT OR ROLLBACK INTO t VALUES (-1, NULL)")
          case 5: try db.execute("UPDATE t SET parent = 999 WHERE n = \(n)")
          case 7:
            spinning.add(n)
            try db.execute(
              "WITH RECURSIVE r AS (SELECT 1 UNION ALL SELECT 1 FROM r) UPDATE t SET parent = (SELECT count(*) FROM r)"
            )
          default: break
          }
        }
        acknowledged.add(n)
      }
    }
    try await eventually { vault.scheduler.writer.queueLength == 100 }
    queued.fire()
    try await leader.value
    for count in 1...10 {
      try await eventually { spinning.values.count >= count }
      writers[spinning.values[count - 1]].cancel()
    }
    try await eventually { vault.store.committer.syncCounts.waiting == 60 }
    #expect(acknowledged.values.isEmpty)
    maySync.fire()
    var kept: [String] = []
    for (n, writer) in writers.enumerated() where (try? await writer.value) != nil {
      kept.append("\(n)")
    }
    #expect(kept.count == 60 && runs.values.sorted() == Array(-1..<100))
    #expect(vault.store.committer.syncCounts == (waiting: 0, syncs: syncsBefore + 1))
    try await fixture.restart()
    try await fixture.vault.unlock()
    #expect(try await fixture.vault.lines("SELECT n FROM t WHERE n >= 0") == kept)
  }
}
