import Foundation
import TestSupport
import Testing

/// Which time a purge takes a stored value for.
@Suite struct RowTimeTests {
  /// 15 December 2026.
  static let now = 1_797_292_800

  let sqlite: Connection

  init() throws {
    sqlite = try Connection.inMemory()
    try RowTime.addFunction(to: sqlite) { Date(timeIntervalSince1970: Double(Self.now)) }
  }

  func time(_ value: SQLValue) throws -> Double? {
    Double(sqlValue: try sqlite.cached("SELECT \(RowTime.function)(?)").rows([value])[0].values[0])
  }

  @Test(arguments: [
    "DMYhms", "MDYhms", "YMDhms", "DMYhm", "MDYhm", "YMDhm", "DMYh", "YMDh", "DMYhmsf", "MDYhmsff",
    "YMDhmsf",
    "DMyhm", "MDyhm", "yMDhm", "DMyhms", "MDyhms", "yMDhms", "DMyhmsf", "yMD", "DMY", "YMD",
  ])
  func digitsOfADateNeverCountAsAnEarlierTime(layout: String) throws {
    let codes: [Character: String] = [
      "D": "%d", "M": "%m", "Y": "%Y", "y": "_%Y", "h": "%H", "m": "%M", "s": "%S", "f": "000",
    ]
    var random = SeededGenerator(layout.count)
    for _ in 0..<400 {
      let ahead = layout.contains("Y") ? 70 * 365 : 360
      let seconds = Self.now + random.below((ahead + 3_000) * 86_400) - 3_000 * 86_400
      let format = SQLValue.text(layout.compactMap { codes[$0] }.joined())
      let text = try #require(
        try sqlite.value(
          String.self, "SELECT replace(strftime(?, ?, 'unixepoch'), '_20', '')",
          [format, seconds.sqlValue]))
      let number = Int64(text)
      for value in [.text(text), .text(String(text.drop { $0 == "0" })), number.sqlValue] {
        #expect(try time(value) ?? .infinity >= Double(seconds), "\(text)")
      }
    }
  }

  @Test(arguments: [1, 1_000, 1_000_000, 1_000_000_000])
  func fewUnixTimesAreHeldBack(perSecond: Int) throws {
    var random = SeededGenerator(perSecond)
    var held = 0
    for _ in 0..<10_000 {
      let seconds = Self.now - 86_400 * (90 + random.below(3_650)) - random.below(86_400)
      let read = try time((seconds * perSecond + random.below(perSecond)).sqlValue)
      if read ?? .infinity > Double(Self.now - 86_400 * 90 + 1) { held += 1 }
    }
    #expect(held <= 20)
  }

  @Test func aPurgeWaitsUntilEveryReadingHasExpired() async throws {
    let vault = try await Fixture.quiet(
      """
      @middle -- coffer:retain 90 days after at
      CREATE TABLE t (id INTEGER PRIMARY KEY, at);
      INSERT INTO t VALUES (1, '01012091103000'), (2, 1012091103000), (3, 1012020103000), (4, 1577865600), (5, '1577865600000');
      """
    ).vault
    let result = try #require(try await vault.purge().first)
    #expect(result.unreadable == 2)
    #expect(try await vault.lines("SELECT id FROM t") == ["1", "2"])
  }

  @Test func aNewRowIsNotSpeltBeyondThePurgesReach() async throws {
    let vault = try await Fixture.quiet(
      """
      @middle -- coffer:retain 90 days after at
      CREATE TABLE t (at); INSERT INTO t VALUES (2458849.5);
      """
    ).vault
    try await vault.write { try $0.insert(["at": Date(timeIntervalSince1970: 1.6e9)], into: "t") }
    _ = try await vault.purge()
    #expect(try await vault.lines("SELECT at FROM t") == ["2458849.5"])
  }
}
