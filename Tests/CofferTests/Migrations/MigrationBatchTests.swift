import Foundation
import TestSupport
import Testing

@testable import Coffer

/// Migrations that follow a schema so large that they share commits.
@Suite struct MigrationBatchTests {
  let bench: MigrationBench
  var vault: Vault { bench.vault }

  init() async throws {
    let tables = (1...200).map { "@low CREATE TABLE t\($0) (id INTEGER PRIMARY KEY, a);" }
    bench = try await MigrationBench(["1_tables.sql": tables.joined(separator: "\n")])
    try await vault.migrate(bench.migrations)
  }

  func add(_ scripts: String...) throws {
    for (number, script) in zip(2..., scripts) { try bench.write(["\(number)_step.sql": script]) }
  }

  @Test(arguments: [
    ("ALTER TABLE t1 ADD b; UPDATE t1 SET b = a;", 3),
    ("PRAGMA foreign_keys = OFF; BEGIN; DROP TABLE t1; COMMIT;", 3),
    ("CREATE TEMP TABLE scratch (a);", 1), ("CREATE TABLE temp.scratch (a);", 1),
    ("PRAGMA legacy_alter_table = ON;", 1), ("SAVEPOINT open;", 1),
    ("-- coffer:declassify totals only\nINSERT INTO t1 SELECT * FROM t2;", 1),
  ])
  func onlyWhatLeavesNoTraceOnItsConnectionSharesACommit(middle: String, count: Int) async throws {
    let units = try ["SELECT 1;", middle, "SELECT 3;"].map {
      MigrationUnit(
        version: nil, name: "step", path: "step.sql", checksum: "",
        up: .sql(try MigrationScript($0, path: "step.sql", kinds: [])))
    }
    let large = try await vault.scheduler.catalog()
    #expect(MigrationBatch.first(of: units[...], .up, in: large).count == count)
    #expect(MigrationBatch.first(of: units[...], .up, in: Catalog(compartments: [])).count == 1)
  }

  @Test(arguments: [
    "INSERT INTO t1 VALUES (1, 'twin');", "INSERT OR ROLLBACK INTO t1 VALUES (1, 'twin');",
    "ALTER TABLE t2 ADD c; ALTER TABLE nowhere ADD c;",
  ])
  func thoseBeforeAFailureStayApplied(failing: String) async throws {
    try add(
      "INSERT INTO t1 VALUES (1, 'first');", "ALTER TABLE t2 ADD b;", failing, "DROP TABLE t3;")
    var reported: [String] = []
    let error = await #expect(throws: CofferError.self) {
      try await vault.migrate(bench.migrations) { reported.append($0.version) }
    }
    #expect(error?.message.contains("4_step.sql") == true)
    #expect(reported == ["2", "3"])
    #expect(
      try await bench.states() == ["1 applied", "2 applied", "3 applied", "4 pending", "5 pending"])
    #expect(try await vault.lines("SELECT a FROM t1") == ["first"])
    #expect(try await vault.lines("SELECT name FROM pragma_table_info('t2')") == ["id", "a", "b"])
  }

  @Test func oneThatIsTooSlowForABatchRunsByItself() async throws {
    try add(
      "INSERT INTO t1 (a) VALUES ('before');",
      """
      INSERT INTO t1 (a) WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000000)
      SELECT count(*) FROM s;
      """, "INSERT INTO t1 (a) VALUES ('after');")
    #expect(try await vault.migrate(bench.migrations).map(\.version) == ["2", "3", "4"])
    #expect(try await vault.lines("SELECT a FROM t1") == ["before", "3000000", "after"])
  }

  @Test func eachSeesTheSchemaAndGuardsThatTheOneBeforeLeft() async throws {
    try add(
      "@low CREATE TABLE notes (text);",
      "CREATE TRIGGER copy AFTER INSERT ON notes BEGIN INSERT INTO t1 (a) VALUES (new.text); END;",
      "INSERT INTO notes VALUES ('hello');", "INSERT INTO notes VALUES ('4111 1111 1111 1111');")
    let error = await #expect(throws: CofferError.self) {
      try await vault.migrate(bench.migrations)
    }
    #expect(error?.code == .refused)
    #expect(try await vault.lines("SELECT a FROM t1") == ["hello"])
  }

  @Test(arguments: [false, true])
  func aReadInAnEarlierMigrationDoesNotMakeARenameARebuild(isDryRun: Bool) async throws {
    try await vault.records.put(
      ["colour": "red"], in: "notes", options: RecordOptions(subject: Subject(table: "t1", key: 1)))
    try add(
      "SELECT * FROM t1;",
      "ALTER TABLE t1 RENAME TO earlier; @low CREATE TABLE t1 (id INTEGER PRIMARY KEY);")
    let error = await #expect(throws: CofferError.self) {
      try await vault.migrate(bench.migrations, isDryRun: isDryRun)
    }
    #expect(error?.code == .refused)
  }
}
