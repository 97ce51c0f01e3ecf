import Foundation
import TestSupport
import Testing

/// A vault, and a folder to fill.
struct MigrationBench {
  let fixture: Fixture
  var vault: Vault { fixture.vault }
  var migrations: Migrations { Migrations(directory: fixture.directory["Schemas"]) }

  init(_ files: [String: String], configuration: Vault.Configuration = .with { _ in }) async throws
  {
    fixture = try await Fixture(configuration: configuration)
    try write(files)
  }

  func write(_ files: [String: String]) throws {
    for (name, text) in files {
      try fixture.directory.write(classed(text).utf8, to: "Schemas/" + name)
    }
  }

  func tables() async throws -> [String] {
    try await vault.lines("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1")
  }

  func states() async throws -> [String] {
    try await vault.status(of: migrations).map { "\($0.version) \($0.state)" }
  }
}

@Suite struct MigrationWorkflowTests {
  static func step(_ table: String) -> String {
    "@middle CREATE TABLE \(table) (n);\n-- migrate:down\nDROP TABLE \(table);"
  }

  static let three = ["1_a.sql": step("a"), "2_b.sql": step("b"), "3_c.sql": step("c")]

  /// In one run, each migration reuses what the one before it worked out.
  @Test func aRunOfMigrationsGivesTheCatalogThatOneAtATimeDoes() async throws {
    let steps = [
      "@middle CREATE TABLE a (id INTEGER PRIMARY KEY AUTOINCREMENT, code); @low CREATE TABLE b (owner REFERENCES a, tag)",
      "CREATE UNIQUE INDEX by_code ON a (code); CREATE VIEW v AS SELECT code FROM a",
      "PRAGMA legacy_alter_table = ON; ALTER TABLE b ADD extra",
      "ALTER TABLE a RENAME TO people", "-- coffer:table b\n-- coffer:subject tag of people",
      "ALTER TABLE people RENAME id TO number",
      "DROP INDEX by_code; @middle CREATE VIRTUAL TABLE words USING fts5(a)",
      "INSERT INTO people (code) VALUES (1); DROP TABLE words",
    ]
    let migrations = Migrations(
      embedding: Dictionary(
        uniqueKeysWithValues: steps.enumerated().map { ("\($0 + 1)_step.sql", classed($1)) }))
    for last in [2, 5, steps.count] {
      var catalogs: [String] = []
      for targets in [[last], Array(1...last)] {
        let vault = try await Fixture(configuration: .with { _ in }).vault
        for target in targets { try await vault.migrate(migrations, to: "\(target)") }
        var catalog = try await vault.read { try $0.transaction.withConnection(\.schema.catalog) }
        catalog.migrations = []
        catalogs.append(try catalog.json())
      }
      #expect(catalogs[0] == catalogs[1])
    }
  }

  @Test func upToAVersionAndDownAgain() async throws {
    let bench = try await MigrationBench(Self.three)
    #expect(try await bench.vault.migrate(bench.migrations, to: "002").map(\.name) == ["a", "b"])
    #expect(
      await failure { try await bench.vault.migrate(bench.migrations, to: "7") }?.code == .notFound)
    try await bench.vault.migrate(bench.migrations)
    #expect(try await bench.vault.rollBack(bench.migrations).map(\.changes) == [["drops table c"]])
    #expect(try await bench.states() == ["1 applied", "2 applied", "3 pending"])
    try await bench.vault.migrate(bench.migrations)
    #expect(
      try await bench.vault.rollBack(bench.migrations, to: "1_a.sql").map(\.name) == ["c", "b"])
    #expect(try await bench.vault.rollBack(bench.migrations, to: "0").map(\.name) == ["a"])
    #expect(try await bench.tables().isEmpty)
  }

  @Test(arguments: [
    "", "\n-- migrate:down\n", "\n-- migrate:down\n-- coffer:clas sensitive\nCREATE TABLE x (n)",
  ])
  func noneIsRolledBackUnlessAllCanBe(ending: String) async throws {
    let bench = try await MigrationBench(
      Self.three.merging(["2_b.sql": "@middle CREATE TABLE b (n);" + ending]) { $1 })
    try await bench.vault.migrate(bench.migrations)
    #expect(
      await failure { try await bench.vault.rollBack(bench.migrations, to: "0") }?.message.contains(
        "2_b.sql") == true)
    #expect(try await bench.tables() == ["a", "b", "c"])
  }

  @Test func aRollbackBringsBackClassesAndRules() async throws {
    let bench = try await MigrationBench([
      "1_a.sql":
        "-- coffer:class highly-sensitive\n-- coffer:retain 9 days after at\nCREATE TABLE a (at);\n@middle CREATE TABLE b (at);",
      "2_b.sql":
        "DROP TABLE a;\n-- coffer:table b\n-- coffer:retain 1 day after at\n\n-- migrate:down\nCREATE TABLE a (at);",
    ])
    try await bench.vault.migrate(bench.migrations, to: "1")
    let before = try await bench.vault.schema()
    try await bench.vault.migrate(bench.migrations)
    try await bench.vault.rollBack(bench.migrations)
    #expect(
      try await Set(bench.vault.schema().split(separator: "\n\n")).map { $0.trimmed }.sorted()
        == before.split(separator: "\n\n").map { $0.trimmed }.sorted())
  }

  @Test func aDryRunReallyRunsAndChangesNothing() async throws {
    let bench = try await MigrationBench([
      "1_a.sql": "@low CREATE TABLE a (n); INSERT INTO a VALUES (1), (1)"
    ])
    try await bench.vault.migrate(bench.migrations)
    let files = try FileSystem.list(bench.vault.path).filter { $0.hasSuffix(".db") }
    try bench.write([
      "2_b.sql":
        "@high CREATE TABLE b (n); CREATE VIEW v AS SELECT * FROM a; DELETE FROM a WHERE rowid = 1",
      "3_c.sql": "ALTER TABLE b ADD m; INSERT INTO b SELECT n, n FROM v",
    ])
    let changes = try await bench.vault.migrate(bench.migrations, isDryRun: true).map(\.changes)
    #expect(
      changes == [
        ["creates table b as highly-sensitive/complete", "creates view v"], ["adds column b.m"],
      ])
    try bench.write(["4_d.sql": "INSERT INTO a SELECT 1;\nCREATE UNIQUE INDEX i ON a (n)"])
    let error = await failure { try await bench.vault.migrate(bench.migrations, isDryRun: true) }
    #expect(
      error?.code == .constraint && error?.message.contains("4_d.sql:2") == true
        && error?.message.contains("CREATE UNIQUE INDEX") == true)
    #expect(try await bench.tables() == ["a"])
    #expect(try await bench.vault.lines("SELECT count(*) FROM a") == ["2"])
    #expect(try FileSystem.list(bench.vault.path).filter { $0.hasSuffix(".db") } == files)
  }

  @Test(arguments: [
    (["02_twin.sql": ""], "02_twin.sql"), (["notes.sql": ""], "notes.sql"),
    (["2_b.sql": "SELECT 1"], "2_b.sql has changed"),
    (["0_late.sql": ""], "0_late.sql has not been applied"), (["9_x.down.sql": ""], "9_x.down.sql"),
    (["4_x.go": ""], "4_x.go"),
  ])
  func whatDisagreesWithTheHistoryIsNamed(files: [String: String], named: String) async throws {
    let bench = try await MigrationBench(Self.three)
    try await bench.vault.migrate(bench.migrations)
    try bench.write(files)
    #expect(
      await failure { try await bench.vault.migrate(bench.migrations) }?.message.contains(named)
        == true)
  }

  @Test func lateEditedAndMissingFilesHaveWaysOut() async throws {
    let bench = try await MigrationBench([
      "1_a.sql": Self.step("a"), "3_c.sql": Self.step("c"), "4_d.sql": Self.step("d"),
    ])
    try await bench.vault.migrate(bench.migrations)
    try bench.write(["2_b.sql": Self.step("b")])
    #expect(
      try await bench.vault.migrate(bench.migrations, allowingOutOfOrder: true).map(\.name) == ["b"]
    )
    #expect(try await bench.vault.rollBack(bench.migrations, isDryRun: true).map(\.name) == ["b"])

    try FileSystem.remove(bench.fixture.directory["Schemas/4_d.sql"])
    let older = await failure { try await bench.vault.migrate(bench.migrations) }
    #expect(
      older?.code == .historyMismatch && older?.message.contains("The vault is newer") == true)
    try bench.write(["1_a.sql": "-- a comment\n" + Self.step("a")])
    #expect(try await bench.vault.repair(bench.migrations).map(\.state) == [.edited, .missing])
    #expect(try await bench.states() == ["1 applied", "2 applied", "3 applied"])
    #expect(try await bench.tables() == ["a", "b", "c", "d"])
  }

  @Test func baselineRecordsWithoutRunning() async throws {
    let bench = try await MigrationBench(Self.three)
    #expect(try await bench.vault.baseline(bench.migrations, at: "2").map(\.name) == ["a", "b"])
    try await bench.vault.migrate(bench.migrations)
    #expect(try await bench.tables() == ["c"])
  }

  @Test func semicolonsInTriggersStringsAndCommentsNeedNoAnnotation() async throws {
    let bench = try await MigrationBench([
      "1_a.sql": """
      PRAGMA journal_mode = WAL; PRAGMA foreign_keys = OFF; BEGIN;
      @low CREATE TABLE a (t DEFAULT 'x;y'); /* a; b */ -- c; d
      CREATE TRIGGER g AFTER INSERT ON a BEGIN UPDATE a SET t = t || CASE WHEN 1 THEN ';' END; SELECT 1; END;
      INSERT INTO a DEFAULT VALUES; COMMIT; PRAGMA foreign_keys = ON; VACUUM;
      """
    ])
    try await bench.vault.migrate(bench.migrations)
    #expect(try await bench.vault.lines("SELECT t FROM a") == ["x;y;"])
  }

  @Test func aRebuildByTheDefaultClassKeepsTheRetention() async throws {
    let bench = try await MigrationBench([
      "1_a.sql": "-- coffer:class sensitive\n-- coffer:retain 9 days after at\nCREATE TABLE a (at)",
      "2_b.sql": "CREATE TABLE n (at); DROP TABLE a; ALTER TABLE n RENAME TO a",
    ])
    try await bench.vault.migrate(bench.migrations, defaultClassification: .sensitive)
    #expect(try await bench.vault.schema().contains("retain 9 days after at"))
  }

  @Test func theSchemaIsFitToBeAFirstMigration() async throws {
    let fixture = try await Fixture.pharmacy()
    let odd = try await Fixture(
      schema: """
        -- coffer:class sensitive
        -- coffer:subject "the key"
        -- coffer:allow card-number in "the key"
        -- coffer:backup exclude
        CREATE TABLE "odd name" ("the key" PRIMARY KEY, v);
        -- coffer:class consumer-grade
        CREATE VIRTUAL TABLE words USING fts5(v);
        -- coffer:declassify it is public
        CREATE TRIGGER g AFTER INSERT ON "odd name" BEGIN INSERT INTO words VALUES (NEW.v); END;
        """)
    for schema in [try await fixture.vault.schema(), try await odd.vault.schema()] {
      #expect(try await Fixture(schema: schema).vault.schema() == schema)
    }
    #expect(try await odd.vault.schema().ranges(of: "-- coffer:").count == 6)
  }

  @Test func foreignKeysBetweenCompartmentsAreListed() async throws {
    let fixture = try await Fixture.pharmacy()
    #expect(
      try await fixture.vault.lines("PRAGMA foreign_key_list(cards)") == [
        "0|0|patients|patient_id|id|NO ACTION|CASCADE|NONE"
      ])
    #expect(
      try await fixture.vault.lines(
        "SELECT count(*) FROM sqlite_schema AS s, pragma_foreign_key_list(s.name)") == ["6"])
  }

  @Test func swiftStepsRunAmongEmbeddedSQLWithTheServicesFunctions() async throws {
    let shout = SQLFunction("shout", argumentCount: 1) { String(sqlValue: $0[0])?.uppercased() }
    let fixture = try await Fixture(configuration: .with { $0.functions = [shout] })
    var migrations = Migrations(embedding: [
      "1_a.sql": classed(
        "@low CREATE TABLE a (t); CREATE INDEX i ON a (shout(t)); INSERT INTO a VALUES ('x y')"),
      "3_c.sql": "UPDATE words SET w = shout(w);\n-- migrate:down\n-- Nothing to undo.",
    ])
    migrations.add("2_split") { db in
      try db.execute("-- coffer:class sensitive\nCREATE TABLE words (w)")
      for word in try db.fetchOne(String.self, "SELECT t FROM a")?.split(separator: " ") ?? [] {
        try db.insert(["w": String(word)], into: "words")
      }
    } down: {
      try $0.execute("DROP TABLE words")
    }
    #expect(try await fixture.vault.migrate(migrations).map(\.name) == ["a", "split", "c"])
    #expect(try await fixture.vault.lines("SELECT w FROM words") == ["X", "Y"])
    #expect(try await fixture.vault.status().files.count == 4)
    #expect(try FileSystem.list(fixture.vault.path).count { $0.hasSuffix(".db") } == 5)
    #expect(try await fixture.vault.rollBack(migrations, to: "1").count == 2)
    #expect(
      try await migrations.lint(configuration: fixture.configuration).map(\.kind) == [.noDown])
  }

  @Test func aSwiftStepCannotCommitHalfAChangeOfSchema() async throws {
    struct Undo: Error {}
    let steps: [Migrations.Step] = [
      { try? $0.execute("CREATE UNIQUE INDEX i ON a (n)") },
      { db in
        try? db.savepoint {
          try db.execute("ALTER TABLE a ADD m")
          throw Undo()
        }
      },
      { try $0.execute("SAVEPOINT s; DROP TABLE a; ROLLBACK TO s") },
    ]
    for step in steps {
      let fixture = try await Fixture(
        schema: classed("@low CREATE TABLE a (n); INSERT INTO a VALUES (1), (1)"))
      var migrations = Migrations(directory: fixture.directory["Schemas"])
      migrations.add("2_x", up: step)
      let error = try #require(await failure { try await fixture.vault.migrate(migrations) })
      #expect(error.code != .foreign && error.code != .invalidInput, "\(error)")
      #expect(try await fixture.vault.lines("SELECT * FROM a") == ["1", "1"])
    }
  }

  @Test func functionsLeakNothingAndReplaceNothingBuiltIn() async throws {
    struct Telling: Error { let value: String }
    let failing = SQLFunction("fail", argumentCount: nil) {
      throw Telling(value: String(sqlValue: $0[0]) ?? "")
    }
    let fixture = try await Fixture(configuration: .with { $0.functions = [failing] })
    #expect(
      await failure { try await fixture.vault.lines("SELECT fail('secret')") }?.description
        == "The function fail failed, with a Telling.")
    #expect(
      await failure {
        try await Fixture(
          configuration: .with {
            $0.functions = [SQLFunction("length", argumentCount: 1) { _ in 1 }]
          })
      }?.code == .misuse)
  }
}
