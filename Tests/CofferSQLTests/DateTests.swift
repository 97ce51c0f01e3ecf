import Foundation
import TestSupport
import Testing

@Suite struct DateTests {
  static let newYear = 1_735_689_600.0

  static let readable: [(SQLValue, Double)] = [
    (.integer(1_735_689_600), newYear), (.real(1_735_689_600.25), newYear + 0.25),
    (.integer(1_735_689_600_250), newYear + 0.25), (.real(1_735_689_600_250), newYear + 0.25),
    (.integer(1_735_689_600_250_000), newYear + 0.25),
    (.integer(1_735_689_600_250_000_000), newYear + 0.25),
    (.real(2_460_676.5), newYear), (.real(2_460_677), newYear + 43_200),
    (.real(2_460_676.937_5), newYear + 37_800), (.real(5_373_483.5), 253_402_214_400),
    // 1960 and 1985 in milliseconds, and the end of 9999.
    (.integer(-315_619_200_000), -315_619_200), (.integer(473_385_600_000), 473_385_600),
    (.integer(253_402_300_799_000), 253_402_300_799),
  ]

  @Test(arguments: readable)
  func aNumberIsReadByItsSize(value: SQLValue, seconds: Double) throws {
    #expect(Date(sqlValue: value)?.timeIntervalSince1970 == seconds)
    // JSON does not tell a whole real from an integer.
    guard value != .real(2_460_677) else { return }
    let json = Data("[\(try #require(String(sqlValue: value)))]")
    #expect(
      try JSONDecoder.stored.decode([Date].self, from: json).first?.timeIntervalSince1970 == seconds
    )
  }

  @Test(
    arguments: [
      0, -1, 86_400, 2_419_200, 2_678_400, 3_000_001, -2_208_988_800, 4_102_444_800, 9_999_999_999,
      16_725_225_600, 32_503_680_000, 64_092_211_200, 253_402_214_400, 253_402_300_799,
      -11_644_473_600, -62_135_596_800, -62_135_769_600,
    ] as [Int64])
  func secondsStaySeconds(seconds: Int64) {
    for value in [SQLValue.integer(seconds), .real(Double(seconds))] {
      #expect(Date(sqlValue: value)?.timeIntervalSince1970 == Double(seconds))
    }
  }

  @Test(
    arguments: [
      // Milliseconds of 1969, 1971 and 1975, and microseconds of 1975.
      -31_536_000_000, 31_536_000_000, 157_766_400_000, 157_766_400_123, 157_766_400_000_000,
      // A Julian noon, digits of a date, and the ticks of .NET and of Windows.
      2_460_677, 20_250_101, 202_501_011_030, 20_250_101_103_000, 638_712_864_000_000_000,
      133_801_632_000_000_000,
    ] as [Int64])
  func aNumberInDoubtIsAnError(number: Int64) throws {
    let row = try Connection.inMemory().rows(
      "SELECT ?1 AS at, json_array(?1) AS list", [.integer(number)])[0]
    struct Holder: Decodable { var list: [Date] }
    let error = failureNow { try row.decode("at", as: Date.self) }
    #expect(error?.code == .conversion && error?.hint?.contains("unixepoch") == true)
    #expect(failureNow { try row.decode(Holder.self) }?.code == .conversion)
  }

  @Test func julianDaysAgreeWithSQLite() throws {
    let sqlite = try Connection.inMemory()
    var random = SeededGenerator(1)
    for _ in 0..<2_000 {
      let date = Date(timeIntervalSince1970: Double(random.below(8_000_000_000_000)) / 1_000 - 4e9)
      let day = try sqlite.rows("SELECT julianday(?)", [date.sqlValue])[0].values[0]
      #expect(Date(sqlValue: day)?.sqlValue == date.sqlValue)
      #expect(StoredDate.Format.number(.julianDay).value(of: date) == day)
    }
  }

  @Test(arguments: [3e11, 1_735_689_600_000, 1e15, -1e11, 5e13, 1e300, .infinity])
  func aRemoteDateIsNotTakenForAFinerUnit(seconds: Double) throws {
    let date = Date(timeIntervalSince1970: seconds)
    let sqlite = try Connection.inMemory()
    try sqlite.run("CREATE TABLE t (a, b INTEGER)")
    let row = try sqlite.rows("INSERT INTO t VALUES (?1, ?1) RETURNING *", [date.sqlValue])[0]
    #expect(row.values.map(Date.init(sqlValue:)) == [date, date])
  }

  @Test(arguments: [1e12, 1e15, 5e13, Double(Int64.max), .greatestFiniteMagnitude])
  func aRemoteDateInARealIsSeconds(seconds: Double) {
    #expect(Date(sqlValue: .real(seconds)) == Date(timeIntervalSince1970: seconds))
  }
}
