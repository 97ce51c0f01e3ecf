import Foundation
import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

@Suite struct LogEmptyingTests {
  enum Job: CaseIterable {
    case keychainDelete, purge, recordMove, fileMove, reclassify, backup

    func run(on fixture: Fixture) async throws {
      let vault = fixture.vault
      switch self {
      case .keychainDelete: try await vault.keychain.delete(service: "sync", account: "till")
      case .purge: try await vault.purge()
      case .recordMove:
        try await vault.records.put(["email": "a@example.org"], in: "notes", id: "a")
      case .fileMove:
        try await vault.files.put(Data("new"), as: "scan", options: FileOptions(.sensitive))
      case .reclassify: try await fixture.migrate("-- coffer:reclassify drafts sensitive")
      case .backup: try await vault.backUp(to: fixture.directory["backup"])
      }
    }
  }

  let notices = Recorder<Notice>()
  let fixture: Fixture
  var vault: Vault { fixture.vault }

  init() async throws {
    fixture = try await Fixture(
      schema: classed(
        """
        @middle CREATE TABLE orders (n);
        @low CREATE TABLE beats (n);
        @low CREATE TABLE drafts (note);
        @low -- coffer:retain 1 days after at
        CREATE TABLE old (at, note);
        """),
      configuration: .with { [notices] in
        $0.gracePeriod = .milliseconds(1)
        $0.purgeInterval = nil
        $0.checkpointFrames = 20
        $0.onNotice = notices.add
      })
    try await vault.execute(
      "INSERT INTO orders VALUES (1); INSERT INTO old VALUES ('2001-01-01', 'qzx-purge'); INSERT INTO drafts VALUES ('qzx-reclassify')"
    )
    try await vault.keychain.set(
      Data("qzx-keychainDelete"),
      as: KeychainItem(
        service: "sync", account: "till", kind: .token, accessibility: .afterFirstUnlock))
    try await vault.records.put(["a": "qzx-recordMove"], in: "notes", id: "a")
    try await vault.records.put(["email": "b@example.org"], in: "notes", id: "b")
    try await vault.files.put(
      Data("qzx-fileMove"), as: "scan", options: FileOptions(.consumerGrade))
  }

  private func waitForReportOfLongRead() async throws {
    try await eventually { notices.values.contains { $0.kind == .longRead } }
  }

  private func logSize(_ name: String) throws -> Int {
    try FileSystem.stamp(of: fixture.file(name + ".db-wal"))?.size ?? 0
  }

  @Test(arguments: Job.allCases)
  func aJobWaitsForAReadWhileWritesGoOn(job: Job) async throws {
    let report = await OpenRead("SELECT n FROM orders", on: vault)
    let work = Task { try await job.run(on: fixture) }
    try await waitForReportOfLongRead()
    try await vault.execute("INSERT INTO beats VALUES (1); INSERT INTO orders VALUES (2)")
    #expect(try await vault.lines("SELECT n FROM orders") == ["1", "2"])
    #expect(try await report.finish() == ["1"])
    try await work.value
    #expect(
      try await !fixture.filesHolding("qzx-\(job)").contains { $0.hasPrefix("consumer-grade") })
    #expect(notices.values.hasOnly { $0.kind == .longRead })
  }

  @Test(arguments: ["cancel", "lock", "close"])
  func nothingMakesADeletionThrowAfterItsCommit(interruption: String) async throws {
    let report = await OpenRead("SELECT n FROM orders", on: vault)
    let work = Task { try await vault.keychain.delete(service: "sync", account: "till") }
    try await waitForReportOfLongRead()
    switch interruption {
    case "cancel": work.cancel()
    case "lock": await vault.lock()
    default: await vault.close()
    }
    _ = try? await report.finish()
    #expect(try await work.value)
    if interruption == "close" { try await fixture.restart() }
    #expect(try await fixture.filesHolding("qzx-keychainDelete") == [])
  }

  @Test func aDeletionThatGivesUpOnABackupSaysSoAndSucceeds() async throws {
    let other = try await fixture.second { $0.handOverTimeout = .seconds(3) }
    await vault.close()
    let pin = try other.store.lease.withClaim { try Pin(other.directory) }
    #expect(try await other.keychain.delete(service: "sync", account: "till"))
    #expect(notices.values.contains { $0.description.contains("stays in a log") })
    pin.release()
    #expect(try logSize("consumer-grade.until-first-unlock") > 0)
    try await other.execute("DELETE FROM old")
    #expect(try await other.purge().map(\.deleted) == [0])
    #expect(try logSize("consumer-grade.until-first-unlock") == 0)
    await other.close()
  }

  @Test func pinnedReadsThatOverlapDoNotKeepADeletionWaiting() async throws {
    let other = try await fixture.second()
    let isDone = Signal()
    // Each read ends only once the next has begun, or has been kept waiting.
    let begun = Recorder<Bool>()
    let readers = (0..<2).map { _ in
      Task {
        while !isDone.isFired {
          try await other.scheduler.run(.pinnedRead) { transaction in
            try transaction.releaseLease()
            begun.add(true)
            let count = begun.values.count
            let end = Deadline(after: .milliseconds(500))
            while begun.values.count == count, !end.hasPassed { pause(for: .milliseconds(20)) }
          }
        }
      }
    }
    try await eventually { begun.values.count > 2 }
    #expect(try await vault.keychain.delete(service: "sync", account: "till"))
    #expect(try logSize("consumer-grade.until-first-unlock") == 0)
    isDone.fire()
    for reader in readers { try await reader.value }
    await other.close()
  }

  @Test func aBackupThatWaitsCanBeCancelled() async throws {
    let report = await OpenRead("SELECT n FROM orders", on: vault)
    let backup = Task { try await Job.backup.run(on: fixture) }
    try await waitForReportOfLongRead()
    backup.cancel()
    await #expect(throws: CancellationError.self) { try await backup.value }
    #expect(try await report.finish() == ["1"])
  }

  @Test func aPurgeLeavesTheLogsThatItDidNotWrite() async throws {
    try await vault.execute("INSERT INTO orders VALUES (2)")
    try await vault.purge()
    let sizes = try ["consumer-grade.until-first-unlock", "sensitive.complete"].map(logSize)
    #expect(sizes[0] == 0 && sizes[1] > 0)
  }

  @Test func aLogThatALongReadPinnedIsReportedAndThenEmptiedWithNoFurtherWrite() async throws {
    let report = await OpenRead("SELECT n FROM orders", on: vault)
    for _ in 0..<20 { try await vault.execute("INSERT INTO orders VALUES (zeroblob(200000))") }
    try await waitForReportOfLongRead()
    #expect(try await report.finish() == ["1"])
    try await eventually { try logSize("sensitive.complete") == 0 }
    #expect(try await vault.lines("SELECT count(*), sum(length(n)) FROM orders") == ["21|4000001"])
  }

  /// Each read ends only once the next has begun, or has had to wait.
  @Test func aLogIsEmptiedUnderReadsThatAlwaysOverlap() async throws {
    let begun = Monitor(0)
    let isDone = Signal()
    let readers = (0..<2).map { _ in
      Task { [vault] in
        while !Task.isCancelled {
          try await vault.read { db in
            _ = try db.fetchAll("SELECT count(*) FROM orders")
            let own = begun.update {
              $0 += 1
              return $0
            }
            pause(for: .milliseconds(5))
            while begun.read({ $0 }) == own, !vault.scheduler.readers.hasQueue, !isDone.isFired {
              pause(for: .milliseconds(1))
            }
          }
        }
      }
    }
    var longest = 0
    try await eventually {
      try await vault.execute("UPDATE orders SET n = randomblob(20000)")
      let size = try logSize("sensitive.complete")
      longest = max(longest, size)
      return size < longest
    }
    isDone.fire()
    for reader in readers {
      reader.cancel()
      if case .failure(let error) = await reader.result { #expect(error is CancellationError) }
    }
  }

  @Test func aPauseOfTheReadersEndsByItself() async throws {
    let scheduler = vault.scheduler
    let rows = try await scheduler.workers.run { [vault] in
      try scheduler.readers.pausing(atMost: .milliseconds(20), timedOn: scheduler.workers) {
        try vault.read { try $0.fetchAll("SELECT n FROM orders").count }
      }
    }
    #expect(rows == 1)
  }

  @Test func aProcessThatLeavesTheLeaseUnaskedKeepsNoLongLog() async throws {
    let fixture = try await Fixture(
      schema: classed("@middle CREATE TABLE t (bytes)"),
      configuration: .with { $0.leavesLeaseWhenIdle = true })
    try await fixture.vault.execute("INSERT INTO t VALUES (zeroblob(900000))")
    try await eventually {
      (try? FileSystem.stamp(of: fixture.file("sensitive.complete.db-wal")))?.size == 0
    }
    #expect(try await fixture.vault.lines("SELECT length(bytes) FROM t") == ["900000"])
  }
}
