import Foundation
import TestSupport
import Testing

/// Records that are read, perhaps changed, and stored again.
@Suite struct StoringBackTests {
  struct Box<Value: Codable>: Codable {
    var id: Int
    var value: Value?
    var count: Int = 0
  }
  struct Stamp: Codable, RawRepresentable, SQLValueConvertible { var rawValue: Date }
  struct Detail: Codable, Equatable {
    var at: Date
    var n: Int
    var tag: UUID?
    var parts: [Detail]?
  }

  static let types = ["", "TEXT", "INTEGER", "REAL", "NUMERIC", "BLOB"]
  static let newYear = Date(timeIntervalSince1970: 1_735_689_600)

  static func literal(_ random: inout SeededGenerator) -> String {
    let seconds = 1_000_000_000 + random.below(1_000_000_000)
    let bytes = (0..<16).map { _ in UInt8(random.below(256)) }
    let uuid = UUID(sqlValue: .blob(bytes))!.uuidString
    return random.pick([
      "NULL", "\(random.below(5) - 2)", "\(Int64(truncatingIfNeeded: random.next()))", "0.1", "3.0",
      "1e300",
      "\(Double(random.next()) / 7e17)", "'1.50'", "'12'",
      "'0.12345678901234567890123456789012345678901234'",
      "\(seconds)", "\(seconds).123456", "\(seconds)123", "\(seconds)123456", "\(seconds)123456789",
      "julianday(\(seconds), 'unixepoch')", "date(\(seconds), 'unixepoch')",
      "strftime('%Y-%m-%dT%H:%M:%S.123456789+02:00', \(seconds), 'unixepoch')",
      "'\(uuid)'", "x'\(bytes.hex)'", "CAST(x'\(bytes.hex)' AS TEXT)", "CAST(x'636166e9' AS TEXT)",
      "CAST(x'610062' AS TEXT)", "'e' || char(769)", "char(65279) || 'a'", "''", "x''",
      "'http://a/b c'",
      #"'{ "n": 1.0, "at": \#(seconds)000, "more": [1e2], "tag": "\#(uuid.lowercased())" }'"#,
      #"CAST('{"n":1,"at":\#(seconds)}' AS BLOB)"#, "'[1, 2]'",
    ])
  }

  /// Returns how many of the rows are a `Value`.
  static func storeBack<Value: Codable>(_ type: Value.Type, in db: Writer) throws -> Int {
    let contents: SQL = "SELECT id, typeof(value), quote(value), hex(value) FROM t"
    let before = try db.fetchAll(contents).map(\.line)
    let boxes = try db.fetchAll("SELECT * FROM t").compactMap { try? $0.decode(Box<Value>.self) }
    for var box in boxes {
      box.count += 1
      try box.id % 2 == 0 ? db.update(box, in: "t") : db.upsert(box, into: "t")
      #expect(try db.find(Box<Value>.self, in: "t", key: box.id)?.count == box.count)
    }
    let after = Set(try db.fetchAll(contents).map(\.line))
    #expect(after.subtracting(before) == [], "\(type)")
    return boxes.count { $0.value != nil }
  }

  @Test(arguments: types)
  func whatWasNotChangedStaysAsItIsStored(type: String) async throws {
    let vault = try await Fixture.quiet(
      "@high CREATE TABLE t (id INTEGER PRIMARY KEY, value \(type), count DEFAULT 0)"
    ).vault
    try await vault.write { db in
      var random = SeededGenerator(type.count)
      for _ in 0..<(isTorture ? 3_000 : 150) {
        try db.execute("INSERT INTO t (value) VALUES (\(raw: Self.literal(&random)))")
      }
      let swiftTypes: [any Codable.Type] = [
        String.self, Int.self, UInt64.self, Bool.self, Double.self, Float.self, Decimal.self,
        Data.self,
        [UInt8].self, URL.self, UUID.self, Date.self, Stamp.self, Detail.self, [Int].self,
      ]
      for swiftType in swiftTypes {
        #expect(try Self.storeBack(swiftType, in: db) > 0, "\(swiftType)")
      }
    }
  }

  @Test(arguments: types)
  func aNumberComesBackTheSameOrIsRefused(type: String) async throws {
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id INTEGER PRIMARY KEY, value \(type), count)"
    ).vault
    try await vault.write { db in
      for (id, value) in [0.1 + 0.2, 1e-5, 1 / 3e20, 1e15 + 2, .pi * 1e300].enumerated() {
        try db.insert(Box(id: id, value: value), into: "t")
        #expect(try db.find(Box<Double>.self, in: "t", key: id)?.value == value)
      }
      let large = Box(id: 0, value: (1 << 53) + 1)
      #expect(
        failureNow { try db.update(large, in: "t") }?.code == (type == "REAL" ? .conversion : nil))
      if type != "REAL" {
        #expect(try db.find(Box<Int>.self, in: "t", key: 0)?.value == large.value)
      }
    }
  }

  @Test(arguments: [
    ("1600000000", "1735689600", "1735689600.25"),
    ("1600000000123", "1735689600000", "1735689600250"),
    ("1600000000123456", "1735689600000000", "1735689600250000"),
    ("1600000000123456789", "1735689600000000000", "1735689600250000000"),
    ("2459000.5", "2460676.5", "julianday('2025-01-01 00:00:00.25')"),
    ("'2020-02-02'", "'2025-01-01'", "'2025-01-01 00:00:00.250'"),
    ("'2020-02-02 10:00:00.500'", "'2025-01-01 00:00:00'", "'2025-01-01 00:00:00.250'"),
    ("'2020-02-02T10:00:00.500Z'", "'2025-01-01T00:00:00.000Z'", "'2025-01-01T00:00:00.250Z'"),
    (
      "'2020-02-02T10:00:00-05:00'", "'2024-12-31T19:00:00-05:00'",
      "'2024-12-31T19:00:00.250-05:00'"
    ),
  ])
  func aNewDateIsStoredAsItsColumnHasThem(old: String, whole: String, fraction: String) async throws
  {
    let vault = try await Fixture.quiet(
      """
      @low CREATE TABLE t (id INTEGER PRIMARY KEY, value DATETIME, count);
      INSERT INTO t VALUES (1, \(old), 0), (2, \(old), 0), (3, NULL, 0), (4, 0, 0)
      """
    ).vault
    try await vault.write { db in
      for id in [4, 3, 1] { try db.update(Box(id: id, value: Self.newYear), in: "t") }
      try db.upsert(Box(id: 5, value: Stamp(rawValue: Self.newYear)), into: "t")
      try db.insert(Box(id: 6, value: Self.newYear), into: "t")
      try db.upsert(Box(id: 2, value: Self.newYear + 0.25), into: "t")
    }
    // Among text, a new date is as a bound one is.
    let others = old.hasPrefix("'") ? "'2025-01-01 00:00:00'" : whole
    #expect(
      try await vault.lines("SELECT id FROM t WHERE value = iif(id = 1, \(whole), \(others))") == [
        "1", "3", "4", "5", "6",
      ])
    #expect(try await vault.lines("SELECT id FROM t WHERE value = \(fraction)") == ["2"])
  }

  @Test(arguments: [
    ("(id INTEGER PRIMARY KEY, value INTEGER, count)", "2025-01-01 00:00:00.250"),
    (
      "(id INTEGER PRIMARY KEY, value DEFAULT (unixepoch() * 1000), count)",
      "2025-01-01 00:00:00.250"
    ),
    (
      "(id INTEGER PRIMARY KEY, value TEXT DEFAULT (unixepoch()), count ANY) STRICT",
      "2025-01-01 00:00:00.250"
    ),
    (
      "(id INTEGER PRIMARY KEY, value INT DEFAULT (unixepoch() * 1000), count ANY) STRICT",
      "1735689600250"
    ),
    (
      "(id INTEGER PRIMARY KEY, value INT, count INT) STRICT; INSERT INTO t VALUES (1, 1600000000, 0)",
      "1735689600"
    ),
    (
      "(id PRIMARY KEY, value, count); INSERT INTO t VALUES (1, '2020-01-01T00:00Z', 0), (2, 1600000000, 0)",
      "2025-01-01 00:00:00.250"
    ),
  ])
  func aDateFollowsOnlyWhatItsTableShows(table: String, stored: String) async throws {
    let vault = try await Fixture.quiet("@low CREATE TABLE t \(table)").vault
    try await vault.write { try $0.insert(Box(id: 9, value: Self.newYear + 0.25), into: "t") }
    #expect(try await vault.lines("SELECT value FROM t WHERE id = 9") == [stored])
  }

  @Test func aDateThatItsColumnsUnitWouldPutInDoubtIsText() async throws {
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id PRIMARY KEY, value, count); INSERT INTO t VALUES (1, 1600000000000, 0)"
    ).vault
    try await vault.write {
      try $0.update(Box(id: 1, value: Date(timeIntervalSince1970: 86_400)), in: "t")
    }
    #expect(try await vault.lines("SELECT value FROM t") == ["1970-01-02 00:00:00"])
  }

  @Test func dataGetsTheBytesOfTextThatIsNotUTF8() async throws {
    // A character that is cut short is as long as its replacement.
    let texts: [[UInt8]] = [[0x61], [0x63, 0xE9], [0x61, 0xF0, 0x9F, 0x98], []]
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id INTEGER PRIMARY KEY, value TEXT, count DEFAULT 0)"
    ).vault
    try await vault.write { db in
      for text in texts { try db.execute("INSERT INTO t (value) VALUES (CAST(\(text) AS TEXT))") }
      let expected = texts.map { Data($0) }
      #expect(try db.fetchAll(Data.self, "SELECT value FROM t") == expected)
      #expect(try db.fetchAll("SELECT * FROM t").map { try $0.decode("value") } == expected)
      for sql: SQL in ["SELECT * FROM t", "UPDATE t SET count = 1 RETURNING *"] {
        #expect(try db.fetchAll(Box<Data>.self, sql).map(\.value) == expected)
      }
    }
  }

  @Test func aChangeInsideJSONLeavesTheRest() async throws {
    let tag = UUID().uuidString.lowercased()
    let stored = """
      {"n":1,"at":1600000000000,"more":1.50,"tag":"\(tag)","parts":\
      [{"at":1600000001,"n":1,"own":"a"},{"at":1600000002,"n":2,"own":"b"}]}
      """
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id PRIMARY KEY, value, count); INSERT INTO t VALUES (1, '\(stored)', 0)"
    ).vault
    try await vault.write { db in
      var box = try #require(try db.find(Box<Detail>.self, in: "t", key: 1))
      box.value?.at = Self.newYear
      box.value?.parts?.removeFirst()
      box.value?.parts?.append(Detail(at: Self.newYear, n: 3))
      try db.update(box, in: "t")
    }
    #expect(
      try await vault.lines("SELECT value FROM t") == [
        """
        {"n":1,"at":1735689600000,"more":1.50,"tag":"\(tag)","parts":\
        [{"at":1600000002,"n":2,"own":"b"},{"at":1735689600,"n":3}]}
        """
      ])
  }
}
