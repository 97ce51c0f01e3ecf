import Foundation
import TestSupport
import Testing

/// What becomes of a record and a file about `people` 1 when tables change their names.
@Suite struct RenameTests {
  static let columns = "(id INTEGER PRIMARY KEY, name)"
  static let aside = "ALTER TABLE people RENAME TO old;"
  static let fresh = "@middle CREATE TABLE people \(columns);"

  func fixture(record: Bool = true, file: Bool = true) async throws -> Fixture {
    let fixture = try await Fixture.quiet(
      "\(Self.fresh) @middle CREATE TABLE staff \(Self.columns); INSERT INTO people VALUES (1, 'a')"
    )
    let person = Subject(table: "people", key: 1)
    if record {
      try await fixture.vault.records.put(
        ["a": 1], in: "letters", options: RecordOptions(subject: person))
    }
    if file {
      try await fixture.vault.files.put(
        Data("x"), as: "x", options: FileOptions(.sensitive, subject: person))
    }
    return fixture
  }

  @Test(arguments: [
    (aside + "ALTER TABLE old RENAME TO clients", "clients"),
    (aside + "ALTER TABLE old RENAME TO people", "people"),
    (aside + fresh + "INSERT INTO people SELECT * FROM old; DROP TABLE old", "people"),
    (aside + fresh + "INSERT INTO people SELECT * FROM old", "people"),
    (aside + "@middle CREATE TABLE people AS SELECT * FROM old", "people"),
    (
      "INSERT INTO staff SELECT * FROM people;" + aside + "ALTER TABLE staff RENAME TO people",
      "people"
    ),
  ])
  func theyGoWithThePerson(migration: String, table: String) async throws {
    let fixture = try await fixture()
    try await fixture.migrate(classed(migration))
    let erasure = try await fixture.vault.erase(Subject(table: table, key: 1))
    #expect(erasure.deletedRecords == ["letters": 1] && erasure.deletedFiles == 1)
  }

  @Test(
    arguments: [
      aside + fresh + "INSERT INTO people VALUES (1, 'somebody else')",
      aside + "ALTER TABLE staff RENAME TO people; ALTER TABLE old RENAME TO staff",
      aside + "ALTER TABLE old RENAME TO clients; @middle CREATE TABLE old \(columns)",
    ], [true, false])
  func aNameThatCouldMeanTwoTablesIsRefused(migration: String, isRecord: Bool) async throws {
    let fixture = try await fixture(record: isRecord, file: !isRecord)
    let error = await failure { try await fixture.migrate(classed(migration)) }
    #expect(
      error?.code == .refused && error?.message.contains(isRecord ? "records" : "files") == true)
    #expect(try await fixture.vault.lines("SELECT * FROM people") == ["1|a"])
    try await self.fixture(record: false, file: false).migrate(classed(migration))
  }
}
