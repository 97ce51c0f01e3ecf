import Foundation
import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

/// The tables are too large to be written afresh in the erasure's own turn.
@Suite struct LargeErasureTests {
  static let schema = classed(
    """
    @middle -- coffer:subject id
    CREATE TABLE middle (id INTEGER PRIMARY KEY);
    @middle CREATE TABLE visits (id INTEGER PRIMARY KEY, person INTEGER REFERENCES middle ON DELETE CASCADE, code TEXT, note TEXT);
    CREATE INDEX by_person ON visits (person);
    CREATE INDEX by_code ON visits (code DESC, note);
    CREATE INDEX by_expression ON visits (lower(code) || note) WHERE person < 4 -- some
    ;
    CREATE INDEX by_nothing ON visits (note) WHERE person = 99;
    @middle CREATE TABLE tags (code TEXT, person INTEGER REFERENCES middle ON DELETE CASCADE, PRIMARY KEY (code, person)) WITHOUT ROWID;
    CREATE TRIGGER never BEFORE DELETE ON visits WHEN OLD.person != 1 BEGIN SELECT RAISE(ABORT, 'kept'); END
    """)
  static let others =
    "SELECT (SELECT count(*) || ' ' || total(id * unicode(code)) || ' ' || total(length(note)) FROM visits WHERE person != 1), "
    + "(SELECT count(*) FROM tags WHERE person != 1)"

  /// Written as release 1.0 or the `sqlcipher` shell would, which leave stale copies of cells. It ends locked.
  static func fill(_ fixture: Fixture, rows: Int = 6_000, firstID: Int = 0) async throws {
    let code = "printf('%x', i * 2654435761 % 4294967296) || iif(i % 5, '-kept', '-qzx')"
    try await fixture.tamper(
      withFileOf: "visits",
      """
      \(series(5)) INSERT INTO middle SELECT i FROM s;
      \(series(rows)) INSERT INTO visits SELECT \(firstID) + i * 7919 % 100003, 1 + i % 5, \(code), iif(i % 5, 'a', 'qzx') || printf('%.*c', i % 60, 'x') FROM s;
      \(series(rows)) INSERT INTO tags SELECT \(code), 1 + i % 5 FROM s
      """)
  }

  let fixture: Fixture
  var vault: Vault { fixture.vault }
  let person = Subject(table: "middle", key: 1)

  init() async throws {
    fixture = try await Fixture(
      schema: Self.schema, configuration: .with { $0.purgeInterval = nil })
  }

  private var markers: [String] {
    get throws { try FileSystem.list(vault.path).filter { $0.hasPrefix("scrub-") } }
  }

  /// It changes when a table is written afresh.
  private func schemaVersion() async throws -> Int {
    try await vault.read {
      try $0.runInternal("PRAGMA \(Compartment(.sensitive, .complete).schemaName).schema_version")[
        0
      ].decode(Int.self)
    }
  }

  /// An earlier deletion by another program leaves the stale copies alone in their pages.
  private func deleteFromOutside() async throws {
    try await vault.unlock()
    try await fixture.tamper(
      withFileOf: "visits", "DELETE FROM visits WHERE person = 1; DELETE FROM tags WHERE person = 1"
    )
    try await vault.unlock()
    #expect(try await fixture.filesHolding("qzx") == ["sensitive.complete.db"])
  }

  @Test(arguments: [false, true])
  func aKeyHolderFindsNothingAndNoOtherRowChanges(wasDeletedEarlier: Bool) async throws {
    try await Self.fill(fixture)
    if wasDeletedEarlier { try await deleteFromOutside() } else { try await vault.unlock() }
    let before = try await vault.lines(Self.others)
    let version = try await schemaVersion()
    #expect(try await vault.erase(person).isComplete)
    #expect(try await fixture.filesHolding("qzx") == [] && markers == [])
    #expect(try await vault.lines(Self.others) == before)
    // Only the table of people is small: making and dropping its copy are two changes.
    #expect(try await schemaVersion() <= version + 2)
    #expect(try await vault.verify(with: fixture.passphrase).problems == [])
  }

  @Test func writesAndASecondProcessGoOnBesideIt() async throws {
    try await Self.fill(fixture)
    try await deleteFromOutside()
    let other = try await fixture.second { $0.leavesLeaseWhenIdle = true }
    let isDone = Signal()
    let writer = Task { [vault] in
      var count = 0
      while !isDone.isFired {
        try await vault.execute(
          "INSERT INTO visits (person, code, note) VALUES (2, 'c' || hex(randomblob(4)), 'new')")
        count += 1
      }
      return count
    }
    #expect(try await other.erase(person).isComplete)
    isDone.fire()
    let written = try await writer.value
    #expect(
      try await vault.lines("SELECT count(*) FROM visits WHERE note = 'new'") == [
        "\(written)"
      ])
    await other.close()
    #expect(try await fixture.filesHolding("qzx") == [])
    #expect(try await vault.verify(with: fixture.passphrase).problems == [])
  }

  @Test(arguments: ["lock", "rename", "rotation"])
  func whatComesAfterTheCommitOnlyDelaysIt(event: String) async throws {
    try await Self.fill(fixture)
    try await deleteFromOutside()
    let traces = try await vault.scheduler.run(.write) { [person] in
      try Eraser.erase(person, in: $0).1
    }
    switch event {
    case "lock": await vault.lock()
    case "rename": try await fixture.migrate("ALTER TABLE visits RENAME TO calls")
    default: try await vault.rotateKeys(with: fixture.passphrase)
    }
    #expect(await vault.scheduler.remove(consume traces) == (event != "lock"))
    if event == "lock" {
      #expect(try await fixture.filesHolding("qzx") != [])
      #expect(try markers != [])
      try await vault.unlock()
    }
    #expect(try await fixture.filesHolding("qzx") == [] && markers == [])
  }

  @Test(arguments: ["id IS NOT NULL", "likely(person)"])
  func aTableWithAnIndexThatNoQueryWalksIsWrittenAfresh(condition: String) async throws {
    try await fixture.migrate("CREATE INDEX odd ON visits (code) WHERE \(condition)")
    try await Self.fill(fixture, rows: 1_500)
    try await vault.unlock()
    #expect(try await vault.erase(person).isComplete)
    #expect(try await fixture.filesHolding("qzx") == [] && markers == [])
  }

  /// The second has a namesake in a file that stays open, as a feature's table has.
  @Test(arguments: ["visits", "_coffer_vault"])
  func aLockJustBeforeATableIsWrittenAfreshIsNoFault(table: String) async throws {
    await vault.lock()
    let error = await failure {
      try await vault.scheduler.run(.scrub) { transaction in
        try transaction.withConnection {
          try $0.rewrite((Name(table), Compartment(.sensitive, .complete)))
        }
      }
    }
    #expect(error?.code == .locked, "\(error as Any)")
  }

  @Test func aVaultRestoredFromTheMiddleOfItFinishesIt() async throws {
    try await Self.fill(fixture)
    try await deleteFromOutside()
    let keys = try await vault.exportKeys(with: fixture.passphrase)
    let traces = try await vault.scheduler.run(.write) { [person] in
      try Eraser.erase(person, in: $0).1
    }
    let (backup, path) = (fixture.directory["backup"], fixture.directory["restored"])
    try await vault.backUp(to: backup)
    await vault.scheduler.remove(traces)
    try await Vault.restore(
      from: backup, to: path, passphrase: fixture.passphrase, configuration: vault.configuration)
    #expect(try await files(in: path, holding: ["qzx"], keys: keys) != [])
    try await Vault.open(
      at: path, unlockingWith: fixture.passphrase, configuration: vault.configuration
    ).close()
    #expect(try await files(in: path, holding: ["qzx"], keys: keys) == [])
  }

  @Test func whatIsLeftToClearMakesNoBackupWaitForAnother() async throws {
    _ = try ScrubMarker(for: .ordinary, in: vault.directory)
    let pin = try vault.store.lease.withClaim { try Pin(vault.directory) }
    #expect(await failure { try await vault.backUp(to: fixture.directory["backup"]) } == Pin.taken)
    pin.release()
    try await vault.backUp(to: fixture.directory["backup"])
    #expect(try markers == [])
  }

  @Test func aTableWhoseKeysAreNoCountersIsWrittenAfresh() async throws {
    try await Self.fill(fixture, firstID: 4_915_200_000_000)
    try await vault.unlock()
    let version = try await schemaVersion()
    try await vault.erase(person)
    #expect(try await schemaVersion() > version + 2)
    #expect(try await fixture.filesHolding("qzx") == [])
  }

  @Test func aCommitLeavesNoStaleCopyInThePagesThatItWrites() async throws {
    try await vault.execute(
      """
      \(series(5)) INSERT INTO middle SELECT i FROM s;
      \(series(6_000)) INSERT INTO tags SELECT printf('%x', i * 2654435761 % 4294967296) || iif(i % 5, '-kept', '-qzx'), 1 + i % 5 FROM s
      """)
    try await vault.execute("DELETE FROM tags WHERE person = 1")
    await vault.lock()
    #expect(try await fixture.filesHolding("qzx") == [])
    #expect(try await fixture.filesHolding("-kept") != [])
  }

  @Test(arguments: Fault.slice)
  func theNextUnlockFinishesAfterACrash(fault: Fault) async throws {
    try await Self.fill(fixture, rows: 1_500)
    try await deleteFromOutside()
    let before = try await vault.lines(Self.others)
    let keys = try await vault.exportKeys(with: fixture.passphrase)
    await vault.close()
    var interrupted = 0
    try await CrashRig(template: fixture).failEachOperation(of: "erase", with: fault, step: 37) {
      directory, lines in
      if try FileSystem.list(directory + "/vault").contains(where: { $0.hasPrefix("scrub-") }) {
        interrupted += 1
      }
      let isGone = try await CrashRig.withVault(in: directory) { vault in
        #expect(try await vault.lines(Self.others) == before)
        return try await vault.lines("SELECT 1 FROM middle WHERE id = 1").isEmpty
      }
      #expect(isGone ? !lines.contains("failed io") : !lines.contains("acknowledged"), "\(lines)")
      if isGone {
        #expect(try await files(in: directory + "/vault", holding: ["qzx"], keys: keys) == [])
      }
    }
    #expect(interrupted > 0)
  }
}
