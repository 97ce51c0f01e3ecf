import Foundation
import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine
@testable import CofferStorage

@Suite struct DamageTests {
  func code(of sql: String, in fixture: Fixture) async -> CofferError.Code? {
    await failure {
      try await fixture.restart()
      try await fixture.device.unlock()
      try await fixture.vault.execute(sql)
    }?.code
  }

  @Test func plaintextOldFormatAndDamageAreToldApart() async throws {
    let fixture = try await Fixture.pharmacy()
    let key = try await fixture.vault.exportKey(forTable: "cards")
    await fixture.vault.close()
    let path = fixture.file(key.compartment.fileName)
    let original = try contents(path)

    try FileSystem.remove(path)
    try Connection.plain("CREATE TABLE cards (a)", at: path)
    #expect(await code(of: "SELECT * FROM cards", in: fixture) == .notEncrypted)
    try FileSystem.remove(path)
    try Connection.plain(
      "PRAGMA key = \"x'\(key.hex)'\"; PRAGMA cipher_compatibility = 3; CREATE TABLE _coffer_vault (vault)",
      at: path)
    #expect(await code(of: "SELECT * FROM cards", in: fixture) == .unsupportedFormat)
    try overwrite(path, with: original)
    try flipByte(at: 100, in: path)
    #expect(await code(of: "SELECT * FROM cards", in: fixture) == .damaged)
  }

  @Test(arguments: ["deleted", "emptied", "one byte", "swapped", "before a migration"])
  func badFileIsDamagedNeverEmptyAndOthersWork(how: String) async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema)
    try await fixture.restart()
    let path = fixture.file("highly-sensitive.complete.db")
    let earlier = try contents(path)
    try await fixture.device.unlock()
    try await fixture.migrate("CREATE INDEX i ON high (padding)")
    await fixture.vault.close()
    switch how {
    case "deleted": try FileSystem.remove(path)
    case "emptied": try overwrite(path, with: [])
    case "one byte": try overwrite(path, with: [1])
    case "swapped": try overwrite(path, with: contents(fixture.file("sensitive.complete.db")))
    default: try overwrite(path, with: earlier)
    }
    let before = try? contents(path)
    #expect(await code(of: "SELECT * FROM high", in: fixture) == .damaged)
    #expect(
      await code(of: "INSERT INTO low VALUES (1, 1); INSERT INTO middle VALUES (1, 1)", in: fixture)
        == nil)
    #expect(
      await failure { try await fixture.migrate("CREATE INDEX j ON low (padding)") }?.code
        == .damaged)
    #expect((try? contents(path)) == before, "it is never replaced")
  }

  @Test func noPageIsReturnedOrCopiedAltered() async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema)
    try await fixture.vault.execute("INSERT INTO middle VALUES (1, printf('%.*c', 14000, 'x'))")
    await fixture.vault.close()
    let path = fixture.file("sensitive.complete.db")
    var damaged = 0
    for page in 0..<(try contents(path).count / 4_096) {
      try flipByte(at: page * 4_096 + 2_000, in: path)
      let copying = await code(of: "REPLACE INTO high SELECT * FROM middle", in: fixture)
      for table in ["middle", "high"] {
        let error = await failure {
          let values = try await fixture.vault.lines("SELECT padding FROM \(table)")
          #expect(values.allSatisfy { $0 == String(repeating: "x", count: 14_000) })
          #expect(values.count == 1 || table == "high" && copying != nil)
        }
        #expect(error?.code == (table == "middle" ? copying : nil))
      }
      #expect(copying == nil || copying == .damaged)
      if copying != nil { damaged += 1 }
      await fixture.vault.close()
      try flipByte(at: page * 4_096 + 2_000, in: path)
    }
    #expect(damaged >= 5)
  }

  /// The device key opens the file that has the catalog.
  @Test(arguments: [
    "UPDATE _coffer_vault SET catalog = replace(catalog, 'highly-sensitive', 'consumer-grade')",
    "UPDATE _coffer_vault SET catalog = replace(catalog, 'JOIN patients', 'LEFT JOIN patients')",
    "UPDATE _coffer_vault SET signature = NULL", "DELETE FROM _coffer_vault",
    "DROP TABLE _coffer_vault",
    "CREATE TABLE cards (id INTEGER PRIMARY KEY, patient_id, number, created_at)",
    "CREATE VIEW patients AS SELECT 1",
    "CREATE TRIGGER spy AFTER INSERT ON settings BEGIN SELECT 1; END",
    "ALTER TABLE settings ADD COLUMN extra",
  ])
  func deviceKeyHolderCannotChangePolicyOrSQLUnnoticed(edit: String) async throws {
    let fixture = try await Fixture.pharmacy()
    try await fixture.tamper(withFileOf: "settings", edit)
    #expect(await failure(fixture.device.unlock)?.code == .damaged)
    #expect(
      await failure { try await fixture.vault.lines("SELECT * FROM cards") }?.code == .damaged)
    #expect(
      try await fixture.vault.exportKeys(with: fixture.passphrase).count == 6,
      "the data can be rescued")
  }

  @Test func deviceKeyHolderMayChangeOpenData() async throws {
    let fixture = try await Fixture.pharmacy()
    try await fixture.tamper(
      withFileOf: "settings",
      "UPDATE settings SET value = 'de'; ANALYZE; PRAGMA journal_mode = DELETE")
    try await fixture.device.unlock()
    try await fixture.vault.execute("UPDATE settings SET value = value || '!'; DELETE FROM cards")
    #expect(try await fixture.vault.lines("SELECT value FROM settings") == ["de!"])
  }

  @Test(arguments: ["sensitive", "consumer-grade\n-- coffer:protection complete"])
  func olderCatalogCannotBePutBack(newClass: String) async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema)
    try await fixture.restart()
    let old = try contents(fixture.file(Compartment.main.fileName))
    try await fixture.device.unlock()
    try await fixture.migrate("-- coffer:class \(newClass)\nCREATE TABLE later (a)")
    await fixture.vault.close()
    try overwrite(fixture.file(Compartment.main.fileName), with: old)
    #expect(await code(of: "SELECT 1", in: fixture) == .damaged)
  }

  @Test func closedVaultNeverCutsTheNextOwnersLogs() async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema)
    let old = fixture.vault
    try await fixture.restart()
    // As if a failed commit could not be undone before the close.
    old.store.commitLock.exclusive {
      old.store.committer.noteFailedCommit(
        after: [.ordinary: LogMark(salt: Array(1...8), frames: 0)], $0)
    }
    try await fixture.device.unlock()
    try await fixture.vault.write(ThreeClasses.addToAll)
    #expect(await failure { try await old.lines("SELECT 1") }?.code == .closed)
    #expect(
      try FileSystem.stamp(of: fixture.file(Compartment.ordinary.fileName + "-wal"))!.size > 0)
  }

  @Test func tornIntentRecordCountsAsNone() throws {
    let marks = [Compartment.main: LogMark(salt: Array(1...8), frames: 9)]
    let bytes = IntentRecord.encode(marks)
    #expect(try IntentRecord.decode(bytes + [0, 0]) == marks)
    for index in bytes.indices {
      var flipped = bytes
      flipped[index] ^= 1
      #expect(
        try IntentRecord.decode(flipped) == nil
          && IntentRecord.decode(Array(bytes[..<index])) == nil)
    }
  }
}

@Suite struct ForbiddenSQLTests {
  @Test(arguments: [
    "ATTACH 'LEAK' AS leak KEY ''", "DETACH _coffer_13", "VACUUM", "VACUUM INTO 'LEAK'",
    "SELECT sqlcipher_export('main', '_coffer_23')", "SELECT load_extension('LEAK')",
    "PRAGMA rekey = 'x'", "PRAGMA _coffer_13.key = 'x'", "PRAGMA cipher_use_hmac = OFF",
    "PRAGMA cipher_salt",
    "PRAGMA cipher_log = 'LEAK'", "PRAGMA cipher_profile = 'LEAK'", "PRAGMA journal_mode = OFF",
    "PRAGMA synchronous = 0", "PRAGMA temp_store = FILE", "PRAGMA foreign_keys = OFF",
    "PRAGMA secure_delete(0)",
    "PRAGMA writable_schema = ON", "PRAGMA ignore_check_constraints = ON", "PRAGMA wal_checkpoint",
    "EXPLAIN PRAGMA recursive_triggers = ON", "PRAGMA defer_foreign_keys = OFF",
    "PRAGMA temp_store_directory = '/'",
    "UPDATE _coffer_vault SET catalog = ''", "DROP TABLE _coffer_vault",
    "DELETE FROM _coffer_fk_0_added",
    "DROP TRIGGER temp._coffer_fk_0_child_insert", "DROP VIEW temp.medication",
    "RELEASE _coffer_statement",
    "CREATE TEMP TRIGGER _coffer_mine AFTER INSERT ON settings BEGIN SELECT 1; END",
    "CREATE TEMP TRIGGER t AFTER INSERT ON settings BEGIN DELETE FROM _coffer_vault; END; INSERT INTO settings VALUES (1, 1)",
    "CREATE TEMP TABLE cards (number)", "CREATE TABLE _coffer_13.stray (a)",
  ])
  func isRefusedEverywhere(sql: String) async throws {
    let fixture = try await Fixture.pharmacy()
    let sql = sql.replacing("LEAK", with: fixture.directory["leak"])
    #expect(await failure { try await fixture.vault.execute(sql) }?.code == .refused)
    try copyItem(pharmacySchemas, to: fixture.directory["Schemas"])
    let inMigration = await failure { try await fixture.migrate(sql) }
    let isPassedOver =
      sql.contains("foreign_keys") || sql == "VACUUM" || sql == "PRAGMA wal_checkpoint"
    #expect((inMigration == nil) == isPassedOver)
    #expect(try FileSystem.kind(of: fixture.directory["leak"]) == nil)
  }

  @Test(arguments: [
    "CREATE TABLE stray (a)", "CREATE TABLE stray AS SELECT * FROM cards",
    "CREATE INDEX i ON cards (number)",
    "CREATE VIRTUAL TABLE stray USING fts5(a)", "CREATE VIEW v AS SELECT 1", "DROP TABLE cards",
    "DROP VIEW medication",
    "ALTER TABLE cards RENAME TO x", "CREATE TEMP TABLE t (a); ALTER TABLE t RENAME TO cards",
    "PRAGMA user_version = 1",
  ])
  func onlyAMigrationChangesTheSchema(sql: String) async throws {
    let fixture = try await Fixture.pharmacy()
    #expect(await failure { try await fixture.vault.execute(sql) }?.code == .refused)
  }

  @Test func exportCannotHideInADefault() async throws {
    let fixture = try await Fixture.pharmacy()
    let error = await failure {
      try await fixture.vault.execute(
        "CREATE TEMP TABLE t (a DEFAULT (sqlcipher_export('temp', '_coffer_23'))); INSERT INTO t DEFAULT VALUES"
      )
    }
    #expect(error?.code == .refused)
  }

  @Test(arguments: [
    "PRAGMA main.main.x", "SELECT * FROM pragma_foreign_key_check((SELECT name FROM patients))",
  ])
  func oddSQLIsAnErrorWithoutAValue(sql: String) async throws {
    let fixture = try await Fixture.pharmacy()
    let error = try #require(await failure { try await fixture.vault.execute(sql) })
    #expect(!"\(error) \(error.table ?? "")".contains("Test Patient"))
  }

  @Test func harmlessStatementsAreAllowed() async throws {
    let fixture = try await Fixture.pharmacy()
    try await fixture.vault.execute(
      """
      PRAGMA foreign_keys = ON; PRAGMA main.table_info(cards); ANALYZE; REINDEX; PRAGMA optimize;
      CREATE TABLE IF NOT EXISTS cards (a); DROP TABLE IF EXISTS nothing_here; SAVEPOINT s; RELEASE s
      """)
    try await fixture.restart()
    try await fixture.device.unlock()
    #expect(try await fixture.vault.lines("PRAGMA _coffer_23.synchronous") == ["2"])
  }
}
