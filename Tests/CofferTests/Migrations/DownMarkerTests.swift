import Foundation
import TestSupport
import Testing

extension MigrationBench {
  @discardableResult
  func migrate() async throws -> [String] {
    try await vault.migrate(migrations, defaultClassification: .consumerGrade).map(\.name)
  }

  /// Expects an error that names `place`, with nothing applied.
  func expectRefusal(naming place: String, sourceLocation: SourceLocation = #_sourceLocation)
    async throws
  {
    let error = await failure { try await migrate() }
    #expect(
      error?.code == .invalidInput && error?.message.contains(place) == true, "\(error as Any)",
      sourceLocation: sourceLocation)
    #expect(try await tables().isEmpty, sourceLocation: sourceLocation)
  }
}

/// No down part runs upward, and no ordinary comment cuts a file.
@Suite struct DownMarkerTests {
  @Test(arguments: [
    "-- no rollback", "-- Note: we cannot roll back this step", "-- Rollback: not possible",
    "-- Undo: none",
  ])
  func sayingThatThereIsNoDownPartIsAnOrdinaryComment(comment: String) async throws {
    let bench = try await MigrationBench([
      "1_a.sql": "CREATE TABLE t (a); CREATE TABLE tmp (a);\n\(comment)\nDROP TABLE tmp;"
    ])
    try await bench.migrate()
    #expect(try await bench.tables() == ["t"])
  }
  @Test(arguments: [
    "-- Down", "--DOWN", "-----\n-- Down\n-----", "/* down */", "-- ==== DOWN ====", "-- @down",
    "-- Down:",
    "/*\n * Down\n */", "-- Down Migration", "-- DownMigration", "-- //@UNDO", "--//@UNDO",
    "-- // @UNDO the table",
    "-- !Downs",
    "---- create above / drop below ----", "-- +migrate Down notransaction", "-- migrate: down",
  ])
  func aToolsMarkerIsHonoured(marker: String) async throws {
    let bench = try await MigrationBench([
      "1_a.sql": "-- Up\nCREATE TABLE t (a);\n\n\(marker)\nDROP TABLE t;"
    ])
    try await bench.migrate()
    #expect(try await bench.tables() == ["t"])
    try await bench.vault.rollBack(bench.migrations)
    #expect(try await bench.tables().isEmpty)
  }

  @Test(arguments: [
    "-- Rollback", "-- ROLL BACK SCRIPT", "-- undo", "-- Revert:", "-- [downgrade]",
    "-- BEGIN DOWN",
    "-- +schema Down", "-- shmig:down", "-- down.sql --", "-- To undo this migration, run:",
    "-- 2. Down",
    "-- Down: drop the table", "-- DOWN (destroys data)", "-- Down migration for t",
    "-- Rollback for 001",
    "-- Rollback t", "-- Everything below is the down migration", "-- If you need to revert:",
    "-- Donw",
    "/* Down\n   Drops it again. */", "SELECT 1; -- Down", "-- Down\n-- DROP INDEX i;",
    "-- migrate: down the table", "-- migrateDown", "-- DownGrade", "-- name: down",
    "-- sqlmigrate down",
    "-- SQL in section 'Down' is executed when this migration is rolled back",
    "-- Down (not tested)",
  ])
  func whatOnlyReadsAsOneIsRefused(comment: String) async throws {
    let bench = try await MigrationBench([
      "1_a.sql": "CREATE TABLE a (a);",
      "2_b.sql": "CREATE TABLE t (a);\n\n\(comment)\nDROP TABLE t;",
    ])
    try await bench.expectRefusal(naming: "2_b.sql:3")
  }

  @Test(arguments: [
    ("1_a.sql", "DROP TABLE IF EXISTS t;\n-- Down: bring it back\nCREATE TABLE t (a);"),
    ("1_a.sql", "SELECT 1;\n-- Rollback\n-- coffer:table t\n-- coffer:retain 1 day after at"),
    ("1_a.sql", "-- Down Migration\n-- Up Migration\nCREATE TABLE t (a);"),
    ("1_a.sql", "SELECT 1;\n-- !Ups\nCREATE TABLE t (a);\n-- !Downs\nDROP TABLE t;"),
    ("1_a.sql", "CREATE TABLE t (a);\n-- Down\nDROP TABLE t; CREATE TABLE u (a);\n-- Up\n"),
    ("1_a.sql", "CREATE TABLE t (a);\n-- Down\nDROP TABLE t;\n-- migrate:down\n"),
    (
      "1_a.sql",
      "CREATE TABLE t (a);\nINSERT INTO t VALUES (1);\n-- down\nINSERT INTO t VALUES (-1);"
    ),
    ("V1__a.sql", "CREATE TABLE t (a);\n-- Down\nINSERT INTO t VALUES (1);"),
    ("1_a.up.sql", "CREATE TABLE t (a);\n-- migrate:down\nINSERT INTO t VALUES (1);"),
    ("1_a/up.sql", "CREATE TABLE t (a);\n-- Down\nDROP TABLE t;"),
    ("1_a.rollback.sql", "DROP TABLE t;"),
  ])
  func soIsAFileWhosePartsAreInDoubt(name: String, text: String) async throws {
    try await MigrationBench([name: text]).expectRefusal(naming: name)
  }

  @Test(arguments: [
    "-- down payments", "-- Down-sampled readings", "-- downloads", "-- drop-down menus",
    "-- shut down",
    "-- Undo history of the editor", "-- Rollback: restore the backup",
    "-- Rollback: DROP TABLE t;",
    "-- ROLLBACK;", "-- for when the link goes\n-- down", "-- Rollback\n-- DROP TABLE t;",
    "-- status: down",
    "/* Down\nDROP TABLE t;\n*/", "-- migrate down payments", "-- migrate: down payments",
    "--> statement-breakpoint",
    "SELECT '\n-- Down\n-- migrate:down\n';", "CREATE TABLE u (a,\n-- down\nb);",
    "CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT 1;\n-- Down\nSELECT 2;\n-- migrate:down\nSELECT 3; END;",
  ])
  func anOrdinaryCommentIsNeither(comment: String) async throws {
    let bench = try await MigrationBench([
      "1_a.sql": "CREATE TABLE t (a);\n\(comment)\nINSERT INTO t VALUES (1);"
    ])
    try await bench.migrate()
    #expect(try await bench.vault.lines("SELECT * FROM t") == ["1"])
  }

  @Test(arguments: [
    "CREATE TABLE u (a);\n-- down payments\nDROP TABLE u;",
    "-- Revert the last migration\nDELETE FROM t WHERE a = 2;",
    "INSERT INTO t VALUES (2);\nDELETE FROM t\n-- migrate down\nWHERE a = 2;",
    "SELECT 1;\n-- ROLLBACK\n-- Restore the backup.",
  ])
  func norIsOneBesideAStatementThatTakesAway(text: String) async throws {
    let bench = try await MigrationBench([
      "1_a.sql": "CREATE TABLE t (a); INSERT INTO t VALUES (1);", "2_b.sql": text,
    ])
    try await bench.migrate()
    #expect(try await bench.tables() == ["t"])
    #expect(try await bench.vault.lines("SELECT * FROM t") == ["1"])
  }

  @Test(
    arguments: [
      ["1_a.up.sql", "1_a.down.sql"], ["1_a/up.sql", "1_a/down.sql"],
      ["1_a/migration.sql", "1_a/down.sql"],
    ],
    ["-- migrate down", "-- Down", "-- //@UNDO", "-- Rollback"])
  func noCommentCutsAnUpFile(names: [String], comment: String) async throws {
    let bench = try await MigrationBench([
      names[0]: "CREATE TABLE t (a);\n\(comment)\nINSERT INTO t VALUES (1);",
      names[1]: "\(comment)\nDROP TABLE t;",
    ])
    try await bench.migrate()
    #expect(try await bench.vault.lines("SELECT * FROM t") == ["1"])
    try await bench.vault.rollBack(bench.migrations)
    #expect(try await bench.tables().isEmpty)
  }

  @Test(arguments: [
    [
      "1_a.sql": "CREATE TABLE t (a); CREATE TABLE u (a);",
      "1_a.rollback.sql": "DROP TABLE u; DROP TABLE t;",
    ],
    [
      "1_a.sql":
        "CREATE TABLE t (a); CREATE TABLE u (a)\n-- migrate:down\nDROP TABLE u; DROP TABLE t"
    ],
    [
      "1_a.sql": """
      --liquibase formatted sql
      --changeset a:1 dbms:sqlite,h2
      CREATE TABLE t (a); CREATE TABLE v (a);
      --rollback DROP TABLE t;
      --rollback DROP TABLE v
      --changeset a:2
      DELETE FROM t;
      --rollback not required
      --changeset a:3
      ALTER TABLE v RENAME TO u;
      /* liquibase rollback
      ALTER TABLE u RENAME TO v;
      */
      """
    ],
  ])
  func otherLayoutsGoUpAndDown(files: [String: String]) async throws {
    let bench = try await MigrationBench(files)
    try await bench.migrate()
    #expect(try await bench.tables() == ["t", "u"])
    try await bench.vault.rollBack(bench.migrations)
    #expect(try await bench.tables().isEmpty)
  }
}
