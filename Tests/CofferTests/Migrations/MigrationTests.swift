import Foundation
import TestSupport
import Testing

@Suite struct MigrationTests {
  let fixture: Fixture
  var vault: Vault { fixture.vault }

  init() async throws { fixture = try await Fixture() }

  @discardableResult
  func apply(_ files: [String: String]) async throws -> [String] {
    for (name, text) in files {
      try fixture.directory.write(classed(text).utf8, to: "Schemas/" + name)
    }
    return try await vault.migrate(from: fixture.directory["Schemas"]).map(\.name)
  }

  @Test func tablesLandWhereTheirDirectivesSay() async throws {
    try await vault.migrate(from: pharmacySchemas)
    #expect(
      try await vault.status().files.map {
        "\($0.compartment): \($0.tables.joined(separator: " "))"
      } == [
        "consumer-grade/none: settings",
        "consumer-grade/until-first-unlock: medicines location_log",
        "sensitive/until-first-unlock: orders", "sensitive/complete-unless-open: counter_log",
        "sensitive/complete: patients",
        "highly-sensitive/complete: prescriptions cards",
      ])
    await vault.lock()
    #expect(try await vault.migrate(from: pharmacySchemas).isEmpty)
  }

  @Test(arguments: [
    ("", CofferError.Code.refused), ("-- coffer:protection none", .refused),
    ("-- coffer:class highly-sensitive\n-- coffer:protection until-first-unlock", .refused),
    ("-- coffer:class sensitive\n-- coffer:protection none", .refused),
    ("-- coffer:clas sensitive", .invalidInput), ("-- coffer:class sensitve", .invalidInput),
    ("-- coffer:class consumer-grade\n-- cofer:protection complete", .invalidInput),
    ("-- coffer:class consumer-grade\n/* coffer:protection complete */", .invalidInput),
    ("-- coffer:class sensitive\n-- coffer:class consumer-grade", .invalidInput),
    ("-- coffer:class sensitive\nSELECT 1;", .invalidInput),
    ("SELECT 1; -- coffer:class sensitive", .invalidInput),
    ("-- migrate:dwon", .invalidInput), ("SELECT 'unclosed;", .invalidInput),
  ])
  func badDirectiveNamesFileAndLine(above: String, code: CofferError.Code) async throws {
    let error = await failure { try await apply(["1_a.sql": "\n\(above)\nCREATE TABLE t (a);"]) }
    #expect(error?.code == code && error?.message.contains(#/1_a.sql:[2-4]: /#) == true)
    #expect(try await vault.status().files.flatMap(\.tables).isEmpty)
  }

  @Test func serviceCanTightenThePolicyButNotLoosenIt() async throws {
    let strict = Vault.Configuration.with { $0.policy.require(.complete, for: .sensitive) }
    #expect(
      await failure { try await Fixture(migrations: pharmacySchemas, configuration: strict) }?.code
        == .refused)
    var policy = StoragePolicy()
    policy.require(.none, for: .highlySensitive)
    #expect(policy.weakestProtection(for: .highlySensitive) == .completeUnlessOpen)
  }

  @Test func numericOrder() async throws {
    #expect(
      try await apply(["10_b.sql": "DROP TABLE t", "9_a.sql": "@low CREATE TABLE t (a)"]) == [
        "a", "b",
      ])
  }

  @Test func failureHalfwayAppliesNothingAndARerunWorks() async throws {
    let good =
      "BEGIN; PRAGMA foreign_keys = OFF; @low CREATE TABLE a (x); @high CREATE TABLE b (x); INSERT INTO a VALUES (1); COMMIT;\n"
    let error = await failure {
      try await apply(["1_a.sql": good + "INSERT INTO nowhere VALUES ('secret')"])
    }
    #expect(
      error?.message.hasSuffix(
        "1_a.sql:7: No such table: nowhere. In: INSERT INTO nowhere VALUES (?);") == true)
    #expect(try await vault.lines("SELECT * FROM sqlite_schema").isEmpty)
    #expect(try await apply(["1_a.sql": good]) == ["a"])
  }

  @Test func savingDifferentlyChangesNothing() async throws {
    let text = classed(
      "-- migrate:up @low CREATE TABLE t (a DEFAULT 'x\ny');\n-- migrate:down\nDROP TABLE t;")
    try await apply(["1_a.sql": text])
    let windows = "\u{FEFF}" + text.replacing("\n", with: "\r\n") + "\r\n"
    for bytes in [Array(windows.utf8), windows.utf16.flatMap(\.byteSwapped.bigEndianBytes)] {
      try fixture.directory.write(bytes, to: "Schemas/1_a.sql")
      #expect(try await apply([:]).isEmpty)
    }
    #expect(try await vault.lines("SELECT count(*) FROM t") == ["0"])
  }

  @Test(arguments: [
    ("2_b.sql", "SELECT 22" as String?, CofferError.Code.historyMismatch),
    ("2_b.sql", nil, .historyMismatch), ("4_c.sql", nil, .historyMismatch),
    ("3_late.sql", "", .historyMismatch), ("04_twin.sql", "", .invalidInput),
    ("notes.sql", "", .invalidInput),
  ])
  func historyThatDiffersNamesTheFile(name: String, text: String?, code: CofferError.Code)
    async throws
  {
    try await apply(["2_b.sql": "SELECT 2", "4_c.sql": "SELECT 4"])
    try FileSystem.remove(fixture.directory["Schemas/" + name])
    let error = await failure { try await apply(text.map { [name: $0] } ?? [:]) }
    #expect(error?.code == code && error?.message.contains(name) == true)
  }

  @Test(arguments: ["@middle", "@high"])
  func rebuiltParentKeepsChildrenAndSequence(newClass: String) async throws {
    try await apply([
      "1_a.sql": """
      @high CREATE TABLE c (p REFERENCES p ON DELETE CASCADE);
      @middle CREATE TABLE p (id INTEGER PRIMARY KEY AUTOINCREMENT);
      INSERT INTO p VALUES (1), (9); DELETE FROM p WHERE id = 9; INSERT INTO c VALUES (1)
      """,
      "2_b.sql": """
      \(newClass) CREATE TABLE fresh (id INTEGER PRIMARY KEY AUTOINCREMENT, extra);
      INSERT INTO fresh (id) SELECT id FROM p; DROP TABLE p; ALTER TABLE fresh RENAME TO p
      """,
    ])
    try await vault.execute("INSERT INTO p DEFAULT VALUES")
    #expect(
      try await vault.lines("SELECT id FROM p UNION ALL SELECT p FROM c") == ["1", "10", "1"])
    #expect(
      await failure { try await vault.execute("INSERT INTO c VALUES (5)") }?.code == .constraint)
    try await vault.execute("DELETE FROM p")
    #expect(try await vault.lines("SELECT * FROM c").isEmpty)
  }

  @Test(arguments: ["@middle", "@high"])
  func orphansAreRefusedBeforeCommit(childClass: String) async throws {
    let error = await failure {
      try await apply([
        "1_a.sql":
          "@middle CREATE TABLE p (id PRIMARY KEY); \(childClass) CREATE TABLE c (p REFERENCES p); INSERT INTO c VALUES (1)"
      ])
    }
    #expect(error?.message.contains("1 row of c with none in p") == true)
  }

  @Test func rebuildCannotLowerATable() async throws {
    let error = await failure {
      try await apply([
        "1_a.sql": "@high CREATE TABLE t (a)",
        "2_b.sql": "@low CREATE TABLE n (a); DROP TABLE t; ALTER TABLE n RENAME TO t",
      ])
    }
    #expect(error?.code == .refused)
  }

  @Test func selectingTemporaryTablesAndAddedKeys() async throws {
    try await apply([
      "1_a.sql": """
      @low CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);
      CREATE TEMP TABLE scratch AS SELECT * FROM p; CREATE INDEX s ON scratch (id);
      @high CREATE TABLE c AS SELECT id AS n FROM scratch; DROP TABLE scratch;
      ALTER TABLE c ADD COLUMN p REFERENCES p ON UPDATE CASCADE; UPDATE c SET p = 1;
      ALTER TABLE p RENAME TO parent; ALTER TABLE parent RENAME id TO key; CREATE TABLE IF NOT EXISTS c (other)
      """
    ])
    try await vault.execute("UPDATE parent SET key = 2")
    #expect(try await vault.lines("SELECT * FROM c") == ["1|2"])
  }

  @Test func lockedVaultCannotMigrate() async throws {
    await vault.lock()
    #expect(
      await failure { try await apply(["1_a.sql": "@low CREATE TABLE t (a)"]) }?.code == .locked)
  }

  @Test func allTenCompartmentsButTheRiskyOneFitTogether() async throws {
    let homes = Compartment.all.filter { $0 != Compartment(.sensitive, .none) }
    try await fixture.migrate(
      homes.enumerated().map {
        "-- coffer:class \($1.classification)\n-- coffer:protection \($1.protection)\n-- coffer:retain forever\nCREATE TABLE t\($0) (a);"
      }
      .joined(separator: "\n"))
    try await vault.execute(
      homes.indices.map { "INSERT INTO t\($0) VALUES (1)" }.joined(separator: ";"))
    #expect(
      try await vault.lines(
        "SELECT count(*) FROM " + homes.indices.map { "t\($0)" }.joined(separator: ", ")) == ["1"])
  }
}
