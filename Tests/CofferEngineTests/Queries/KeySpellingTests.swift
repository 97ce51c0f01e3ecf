import Foundation
import TestSupport
import Testing

/// Keys that another program has spelt in its own way.
@Suite struct KeySpellingTests {
  struct Item: Codable, Equatable {
    var id: UUID
    var title: String
  }

  static let id = UUID(uuidString: "0A1B2C3D-1111-4222-8333-ABCDEFABCDEF")!
  static let spellings = ["'\(id.uuidString)'", "unhex('\(id.uuidString)', '-')"]

  @Test(arguments: spellings, ["TEXT", "BLOB", "UUID", "", "TEXT COLLATE NOCASE"])
  func everyCallMeetsTheRow(stored: String, type: String) async throws {
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id \(type) PRIMARY KEY, title); INSERT INTO t VALUES (\(stored), 'old')"
    ).vault
    try await vault.write { db in
      let titles = {
        try db.fetchAll(String.self, "SELECT iif(id = \(raw: stored), title, 'twin') FROM t")
      }
      #expect(try db.find(Item.self, in: "t", key: Self.id)?.title == "old")
      #expect(try db.find(Item.self, in: "t", key: UUID()) == nil)
      try db.upsert(Item(id: Self.id, title: "upserted"), into: "t")
      #expect(try titles() == ["upserted"])
      try db.update(Item(id: Self.id, title: "updated"), in: "t")
      #expect(
        failureNow { try db.insert(Item(id: Self.id, title: ""), into: "t") }?.constraint == .unique
      )
      #expect(try titles() == ["updated"])
      #expect(try db.delete(Item(id: Self.id, title: ""), from: "t"))
      #expect(try titles() == [])
    }
  }

  @Test(arguments: spellings, ["@low", "@high"])
  func compositeUniqueAndForeignKeysDoToo(stored: String, parentClass: String) async throws {
    struct ID: Codable, RawRepresentable, SQLValueConvertible { var rawValue: UUID }
    struct Line: Codable {
      var n: Int
      var item: ID
      var token: UUID?
    }
    let vault = try await Fixture.quiet(
      """
      \(parentClass) CREATE TABLE items (id PRIMARY KEY); INSERT INTO items VALUES (\(stored));
      @low CREATE TABLE lines (n, item REFERENCES items, token UNIQUE, PRIMARY KEY (n, item)) WITHOUT ROWID;
      INSERT INTO lines VALUES (1, \(stored), \(stored));
      """
    ).vault
    try await vault.write { db in
      let item = ID(rawValue: Self.id)
      try db.upsert(try #require(try db.find(Line.self, in: "lines", key: 1, item)), into: "lines")
      try db.insert(Line(n: 2, item: item), into: "lines")
      try db.upsert(Line(n: 3, item: item), into: "lines")
      for n in [3, 4] {
        let clash = failureNow {
          try db.upsert(Line(n: n, item: item, token: Self.id), into: "lines")
        }
        #expect(clash?.constraint == .unique)
      }
    }
    #expect(
      try await vault.lines("SELECT n, item = \(stored), token = \(stored) FROM lines") == [
        "1|1|1", "2|1|NULL", "3|1|NULL",
      ])
  }

  @Test func aKeyThatIsNotUTF8GetsNoTwin() async throws {
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id TEXT PRIMARY KEY); INSERT INTO t VALUES (CAST(x'636166e9' AS TEXT))"
    ).vault
    try await vault.write { db in
      let read = try #require(try db.fetchOne([String: String].self, "SELECT * FROM t"))
      #expect(failureNow { try db.upsert(read, into: "t") }?.code == .conversion)
      try db.upsert(["id": "caf\u{FFFD}s"], into: "t")
    }
    #expect(try await vault.lines("SELECT count(*) FROM t") == ["2"])
  }

  @Test func stringsKeepTheirCaseAndTwinsAreMetOneAtATime() async throws {
    let (upper, lower) = (Self.id.uuidString, Self.id.uuidString.lowercased())
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id TEXT PRIMARY KEY, title); INSERT INTO t VALUES ('\(upper)', 'upper')"
    ).vault
    try await vault.write { db in
      try db.upsert(["id": lower, "title": "lower"], into: "t")
      for title in ["lower", "upper"] {
        let item = try #require(try db.find(Item.self, in: "t", key: Self.id))
        #expect(item.title == title)
        try db.delete(item, from: "t")
      }
    }
  }

  @Test(arguments: [
    "1735689600", "1735689600000", "2460676.5", "'2025-01-01'", "'2025-01-01T00:00:00Z'",
    "'2025-01-01T01:00:00+01:00'",
  ])
  func aDateIsFoundAsAKey(stored: String) async throws {
    struct Reading: Codable { var sensor: Int, at: Date, celsius: Int }
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (sensor, at, celsius, PRIMARY KEY (sensor, at)); INSERT INTO t VALUES (1, \(stored), 0)"
    ).vault
    try await vault.write { db in
      var reading = try #require(
        try db.find(Reading.self, in: "t", key: 1, Date(timeIntervalSince1970: 1_735_689_600)))
      reading.celsius = 20
      try db.upsert(reading, into: "t")
    }
    #expect(try await vault.lines("SELECT at = \(stored), celsius FROM t") == ["1|20"])
  }

  @Test(arguments: spellings)
  func anErasureTakesEverySpelling(stored: String) async throws {
    let person = UUID()
    let vault = try await Fixture.quiet(
      """
      @middle CREATE TABLE people (id PRIMARY KEY); @middle CREATE TABLE visits (id PRIMARY KEY, person REFERENCES people ON DELETE CASCADE);
      INSERT INTO people VALUES ('\(person.uuidString)'), (lower('\(person.uuidString)'));
      INSERT INTO visits VALUES (\(stored), '\(person.uuidString)');
      """
    ).vault
    try await vault.records.put(
      ["a": 1], in: "notes", id: "1",
      options: RecordOptions(subject: Subject(table: "visits", key: Self.id)))
    let erasure = try await vault.erase(Subject(table: "people", key: person))
    #expect(erasure.deletedRows == ["people": 2, "visits": 1])
    #expect(erasure.deletedRecords == ["notes": 1])
  }
}
