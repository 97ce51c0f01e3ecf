import Foundation
import TestSupport
import Testing

@Suite struct VerificationTests {
  @Test(arguments: [
    ("cards", "UPDATE cards SET patient_id = 9", "foreign-keys"),
    ("patients", "UPDATE patients SET name = '4111111111111111'", "policy"),
    ("cards", "DROP INDEX cards_by_patient", "structure"),
    ("cards", "CREATE TABLE stray (n)", "structure"),
    ("medicines", "INSERT INTO _coffer_files (name, size) VALUES ('f', 5)", "structure"),
    (
      "cards",
      "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = 'CREATE INDEX cards_by_patient ON cards (number)' WHERE name = 'cards_by_patient'",
      "structure"
    ),
    ("settings", "UPDATE _coffer_vault SET catalog = catalog || ' '", "catalog"),
  ])
  func findsWhatAKeyHolderHasBroken(table: String, script: String, check: String) async throws {
    let fixture = try await Fixture.pharmacy()
    try await fixture.tamper(withFileOf: table, script)
    let problems = try await fixture.vault.verify(with: fixture.passphrase).problems
    #expect(problems.map(\.check) == [check] && !"\(problems)".contains("4111"), "\(problems)")
  }

  @Test(
    arguments: [
      "keybag", "keybag.copy", "audit.db", "consumer-grade.none.db", "sensitive.complete.db",
    ], ["flip", "cut", "empty", "delete", "swap"])
  func findsADamagedFile(name: String, harm: String) async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.close()
    let (path, bytes) = (fixture.file(name), try contents(fixture.file(name)))
    switch harm {
    case "flip": try flipByte(at: bytes.count - 200, in: path)
    case "cut": try overwrite(path, with: bytes.dropLast(min(4_096, bytes.count / 2)))
    case "empty": try overwrite(path, with: [])
    case "delete": try FileSystem.remove(path)
    default: try copyItem(fixture.file("highly-sensitive.complete.db"), to: path)
    }
    let problems = try await fixture.vault.verify(with: fixture.passphrase).problems
    #expect(
      !problems.isEmpty
        && problems.allSatisfy { $0.file == name || $0.description.hasPrefix(name + " ") },
      "\(problems)")
  }
}
