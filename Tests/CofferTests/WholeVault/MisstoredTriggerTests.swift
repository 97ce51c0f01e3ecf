import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

/// Vaults in which release 1.0 stored a trigger that only means what it says as a temporary one.
@Suite struct MisstoredTriggerTests {
  /// Without `main.`, each trigger notes 1 in place of the number of jugs, which is 3.
  static func schema(protection: String = "until-first-unlock") -> String {
    let home = "@low -- coffer:protection \(protection)\n"
    let note = "INSERT INTO tally WITH jug AS (SELECT 1) SELECT count(*) FROM main.jug"
    return """
      \(home)CREATE TABLE rack (id INTEGER PRIMARY KEY AUTOINCREMENT);
      \(home)CREATE TABLE jug (rack);
      \(home)CREATE TABLE tally (n);
      @middle CREATE TABLE label (rack REFERENCES rack ON DELETE CASCADE ON UPDATE CASCADE);
      INSERT INTO rack VALUES (1), (2);
      INSERT INTO jug VALUES (1), (1), (2);
      INSERT INTO label VALUES (1), (2);
      CREATE VIEW jugs AS SELECT * FROM jug;
      CREATE TRIGGER through_view INSTEAD OF INSERT ON jugs BEGIN INSERT INTO jug VALUES (new.rack); END;
      CREATE TRIGGER added AFTER INSERT ON rack BEGIN \(note); END;
      CREATE TRIGGER moved AFTER UPDATE ON rack BEGIN \(note); END;
      CREATE TRIGGER removed AFTER DELETE ON rack BEGIN \(note); END;
      CREATE TRIGGER unharmed AFTER DELETE ON jug BEGIN
        INSERT INTO tally SELECT main.value FROM json_each('[40]') AS main;
      END;
      """
  }

  static let addRack = "INSERT INTO rack DEFAULT VALUES"

  static func fixture(_ schema: String = schema()) async throws -> Fixture {
    let fixture = try await Fixture(schema: classed(schema))
    try await fixture.vault.scheduler.run(.schemaChange(using: [])) { transaction in
      let catalog = try transaction.withConnection { connection in
        var catalog = connection.schema.catalog
        for (index, object) in catalog.objects.enumerated() where object.type == .trigger {
          guard let home = connection.schema.compartment(of: object.table) else { continue }
          catalog.objects[index].compartment = home
          try connection.sqlite.run(
            try #require(object.sql).replacing("main.jug", with: "jug")
              .replacing("TRIGGER ", with: "TRIGGER \(home.schemaName)."))
        }
        try catalog.noteSchemaDigests(on: connection)
        catalog.generation += 1
        return catalog
      }
      try transaction.commit(with: catalog)
    }
    try #require(try await misstored(in: fixture.vault) == 4)
    return fixture
  }

  static func misstored(in vault: Vault) async throws -> Int {
    try await Schema(vault.scheduler.catalog()).misstoredTriggers.names.count
  }

  @Test(arguments: [
    (addRack, "SELECT n FROM tally", ["3"]),
    ("UPDATE rack SET id = 7 WHERE id = 2", "SELECT rack, n FROM label, tally", ["1|3", "7|3"]),
    ("DELETE FROM rack WHERE id = 1", "SELECT rack, n FROM label, tally", ["2|3"]),
    ("INSERT INTO jugs VALUES (2)", "SELECT count(*) FROM jug", ["4"]),
    ("UPDATE sqlite_sequence SET seq = 50; \(addRack)", "SELECT max(id) FROM rack", ["51"]),
    (
      """
      CREATE TEMP TABLE mine (n);
      CREATE TEMP TRIGGER copy AFTER INSERT ON mine BEGIN INSERT INTO tally VALUES (new.n); END;
      INSERT INTO mine VALUES (9)
      """, "SELECT n FROM tally", ["9"]
    ),
  ])
  func everyKindOfTriggerRunsInTheFirstWrite(script: String, query: String, rows: [String])
    async throws
  {
    let fixture = try await Self.fixture()
    _ = try await fixture.vault.write { try $0.run(script: script) }
    #expect(try await fixture.vault.lines(query) == rows)
    #expect(try await fixture.vault.verify(with: fixture.passphrase).problems == [])
  }

  @Test func theRepairOutlastsAWriteThatFails() async throws {
    let fixture = try await Self.fixture()
    #expect(await failure { try await fixture.vault.execute("INSERT INTO rack VALUES (1)") } != nil)
    #expect(try await Self.misstored(in: fixture.vault) == 0)
  }

  @Test func beforeTheFirstUnlockOnlyWhatCouldGoWrongIsRefused() async throws {
    let fixture = try await Self.fixture(Self.schema(protection: "none"))
    try await fixture.restart()
    let error = await failure { try await fixture.vault.execute(Self.addRack) }
    #expect(error?.code == .locked && error?.table == "rack")
    #expect(error?.message.contains("trigger added") == true)
    for sql in ["UPDATE rack SET id = id", "DELETE FROM rack"] {
      #expect(await failure { try await fixture.vault.execute(sql) }?.table == "rack")
    }
    let namesake = "WITH added AS (SELECT id FROM rack) "
    #expect(try await fixture.vault.lines(namesake + "SELECT * FROM added") == ["1", "2"])
    try await fixture.vault.execute(namesake + "INSERT INTO jugs SELECT max(id) + 7 FROM added")
    try await fixture.vault.execute("DELETE FROM jug WHERE rack = 9")

    try await fixture.vault.unlock()
    try await eventually { try await Self.misstored(in: fixture.vault) == 0 }
    try await fixture.restart()
    try await fixture.vault.execute(Self.addRack)
    #expect(try await fixture.vault.lines("SELECT n FROM tally") == ["40", "3"])
  }

  @Test func aHoldAndAnotherProcessFindThemRepaired() async throws {
    let fixture = try await Self.fixture(Self.schema(protection: "complete-unless-open"))
    let other = try await fixture.second()
    try await eventually { try await Self.misstored(in: other) == 0 }
    let hold = try fixture.vault.hold()
    await fixture.vault.lock()
    try await hold.execute(SQL(raw: Self.addRack))
    try await other.execute(Self.addRack)
    #expect(try await other.lines("SELECT n FROM tally") == ["3", "3"])
    await hold.release()
    await other.close()
  }

  @Test func aCascadeIsRefusedToo() async throws {
    let fixture = try await Self.fixture(
      Self.schema(protection: "none") + """
        @low -- coffer:protection none
        CREATE TABLE room (id INTEGER PRIMARY KEY);
        ALTER TABLE rack ADD COLUMN room REFERENCES room ON DELETE CASCADE;
        """)
    try await fixture.restart()
    let error = await failure { try await fixture.vault.execute("DELETE FROM room") }
    #expect(error?.message.contains("trigger removed") == true)
  }

  @Test func aDamagedFileThatStopsTheRepairIsNamed() async throws {
    let fixture = try await Self.fixture(Self.schema() + "@high CREATE TABLE card (n);")
    await fixture.vault.close()
    try flipByte(at: 2_000, in: fixture.file("highly-sensitive.complete.db"))
    try await fixture.restart()
    try await fixture.vault.unlock()
    let error = await failure { try await fixture.vault.execute(Self.addRack) }
    #expect(error?.code == .damaged && error?.compartment?.classification == .highlySensitive)
    #expect(error?.message.contains("trigger added") == true)
    try await fixture.vault.execute("INSERT INTO jugs VALUES (9)")
  }

  @Test func salvageRebuildsTheirFile() async throws {
    let fixture = try await Self.fixture()
    try await StoredPages(of: "tally", in: fixture).damageRoot()
    #expect(try await fixture.salvage().rebuiltFiles == [Compartment.ordinary.fileName])
    let saved = try await fixture.salvaged()
    try await saved.execute(Self.addRack)
    #expect(try await saved.lines("SELECT n FROM tally") == ["3"])
  }

  @Test(arguments: Fault.slice)
  func anInterruptedRepairIsMadeAgain(fault: Fault) async throws {
    let fixture = try await Self.fixture(Self.schema(protection: "none"))
    await fixture.vault.close()
    var repaired: Set<Bool> = []
    try await CrashRig(template: fixture).failEachOperation(of: "firstWrite", with: fault, step: 5)
    {
      directory, _ in
      var configuration = fixture.configuration
      configuration.deviceKeyPath = directory + "/device-key"
      let vault = try await Vault.open(
        at: directory + "/vault", unlockingWith: nil, configuration: configuration)
      repaired.insert(try await Self.misstored(in: vault) == 0)
      try await vault.unlock(fixture.passphrase)
      try await vault.execute("DELETE FROM rack WHERE id = 1")
      #expect(try await vault.lines("SELECT rack, n FROM label, tally") == ["2|3"])
      await vault.close()
    }
    // A process that survives tries again at its next write.
    #expect(repaired.contains(true))
    #expect(repaired.contains(false) || [.ioError, .diskFull].contains(fault))
  }
}
