import Foundation
import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

@Suite struct PinnedReadTests {
  static let sums =
    "SELECT (SELECT total(n) FROM low), (SELECT total(n) FROM middle), (SELECT total(n) FROM high)"

  let fixture: Fixture
  var vault: Vault { fixture.vault }

  init() async throws {
    fixture = try await Fixture(
      schema: ThreeClasses.schema,
      configuration: .with {
        $0.checkpointFrames = 100
        $0.gracePeriod = .milliseconds(1)
      })
  }

  /// It has read nothing when `meanwhile` runs, so that every page comes from the files afterwards.
  private func pinnedSums(meanwhile: () async throws -> Void) async throws -> [String] {
    let (hasBegun, mayGoOn) = (Signal(), Signal())
    let read = Task { [vault] in
      defer { hasBegun.fire() }
      return try await vault.scheduler.run(.pinnedRead) { transaction in
        try transaction.releaseLease()
        hasBegun.fire()
        mayGoOn.block()
        return try Reader(transaction).fetchAll(SQL(raw: Self.sums)).map(\.line)
      }
    }
    await hasBegun.wait()
    let outcome: Result<Void, any Error>
    do { outcome = .success(try await meanwhile()) } catch { outcome = .failure(error) }
    mayGoOn.fire()
    try outcome.get()
    return try await read.value
  }

  private static func fill(_ vault: Vault, rows: Int) async throws {
    try await vault.execute(
      ["low", "middle", "high"].map {
        "DELETE FROM \($0); \(series(rows)) INSERT INTO \($0) SELECT i, randomblob(3000) FROM s"
      }.joined(separator: ";"))
  }

  /// With 10 rows the logs have pages that the files lack. With 200 they are wholly copied, and the next write restarts them.
  @Test(arguments: [10, 200], [false, true])
  func itKeepsItsMomentWhileOthersWriteAndMigrate(rows: Int, isFromOutside: Bool) async throws {
    let writer = isFromOutside ? try await fixture.second() : vault
    try await Self.fill(vault, rows: rows)
    let before = try await vault.lines(Self.sums)
    let seen = try await pinnedSums {
      for rows in [300, 5, 250] { try await Self.fill(writer, rows: rows) }
      try fixture.directory.write("ALTER TABLE low ADD extra".utf8, to: "Schemas/2_more.sql")
      try await writer.migrate(from: fixture.directory["Schemas"])
      guard isFromOutside else { return }
      await writer.close()
    }
    #expect(seen == before)
    #expect(try await vault.lines(Self.sums) == ["31375.0|31375.0|31375.0"])
    #expect(try await vault.verify(with: fixture.passphrase).isSound)
  }

  @Test func aLockEndsItAndFreesThePin() async throws {
    let error = await failure {
      try await pinnedSums {
        await vault.lock()
        #expect(!Pin.isTaken(in: vault.directory))
      }
    }
    #expect(error?.code == .locked)
  }

  @Test func aRotationWaitsForItAndThenSaysWhy() async throws {
    var impatient = fixture.configuration
    impatient.leaseTimeout = .milliseconds(50)
    _ = try await pinnedSums { [impatient] in
      let error = await failure {
        try await Vault.rotateKeys(
          at: vault.path, passphrase: fixture.passphrase, configuration: impatient)
      }
      #expect(error?.code == .busy && error?.message.contains("long read") == true)
    }
    try await vault.rotateKeys(with: fixture.passphrase)
  }

  @Test func itRunsBesideABackupsPinAndOutlastsIt() async throws {
    try await Self.fill(vault, rows: 10)
    let backup = try vault.store.lease.withClaim { try Pin(vault.directory) }
    let seen = try await pinnedSums {
      backup.release()
      try await Self.fill(vault, rows: 300)
    }
    #expect(seen == ["55.0|55.0|55.0"])
  }

  /// Release 1.0 sees only the lock that the backup had.
  @Test func itNoticesACheckpointThatOverlookedIt() async throws {
    try await Self.fill(vault, rows: 10)
    let backup = try vault.store.lease.withClaim { try Pin(vault.directory) }
    let error = await failure {
      try await pinnedSums {
        backup.release()
        try FileManager.default.setAttributes(
          [.modificationDate: Date() + 5], ofItemAtPath: fixture.file("sensitive.complete.db"))
      }
    }
    #expect(error?.message.contains("older release") == true)
  }

  @Test(arguments: [
    ("SELECT 1; VALUES (2)", true), ("BEGIN; SELECT 1; COMMIT", true),
    ("WITH a AS (SELECT replace('x', 'y', 'z')) SELECT * FROM a", true),
    ("PRAGMA integrity_check", true), ("SELECT 1; DELETE FROM low", false),
    ("WITH a AS (SELECT 1) DELETE FROM low", false),
    ("WITH a AS (SELECT 1) REPLACE INTO low (n) SELECT * FROM a", false),
    ("CREATE TEMP TABLE t (a)", false), ("PRAGMA foreign_keys = ON; SELECT 1", true),
  ])
  func onlyStatementsThatReadRunAsAQuery(script: String, isRead: Bool) async throws {
    let results = try await WorkerPool().run { [vault] in try vault.query(script) }
    #expect((results != nil) == isRead)
  }

  @Test func aQueryThatOutlastsItsMomentRunsAgainPinned() async throws {
    let pins = Recorder<Bool>()
    let rows = try await WorkerPool().run { [vault] in
      try vault.query(series(5_000) + "SELECT max(i) FROM s", isOneOfMany: true) { _, run in
        pins.add(Pin.isTaken(in: vault.directory))
        pause(for: .milliseconds(20))
        return try run()
      }
    }
    #expect(rows?.first?.rows.map(\.line) == ["5000"] && pins.values == [false, true])
  }

  @Test(arguments: [false, true])
  func anExportThatALockHasEndedSaysSoAndIsNotAudited(isHandedOver: Bool) async throws {
    let (hasBegun, mayGoOn) = (Signal(), Signal())
    let export = Task { [vault] in
      try await vault.scheduler.run(.pinnedRead) { transaction in
        _ = try Reader(transaction).fetchAll("SELECT * FROM high")
        hasBegun.fire()
        mayGoOn.block()
        try ExportCheck(options: ExportOptions(allowsPlaintext: true), transaction: transaction)
          .admit([(Name("high"), .highlySensitive)])
      }
    }
    await hasBegun.wait()
    await vault.lock()
    let holder = isHandedOver ? try await fixture.second() : vault
    try await holder.execute("DELETE FROM low")
    mayGoOn.fire()
    let error = await #expect(throws: CofferError.self) { try await export.value }
    #expect(error?.code == .locked)
    #expect(try await holder.auditLog().allSatisfy { $0.event != .export })
  }
}
