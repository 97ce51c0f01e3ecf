import Glibc

/// Reads a number as a date and a time of day that are written with no separators.
enum DateDigits {
  struct Reading {
    /// Unix seconds, in the time zone that makes it latest.
    let latest: Double
    /// Whether its year has four digits.
    let hasCentury: Bool
  }

  private enum Order: CaseIterable {
    case yearMonthDay, dayMonthYear, monthDayYear
  }

  /// More than any zone is behind UTC, together with the minutes that may be left out.
  static let zoneSpread: Double = 86_400

  /// The digits of the year, and those that may follow the date: from hh to hhmmss and a fraction.
  private static let layouts: [(year: Int, times: [Int])] = [
    (4, [2, 4, 6, 8, 9, 12]), (2, [4, 6, 9, 12]),
  ]

  /// Every date from 2000 to 2099 that `number` spells, also with a zero in front that it has lost.
  static func readings(of number: UInt64) -> [Reading] {
    let length = sequence(first: number) { $0 >= 10 ? $0 / 10 : nil }.count { _ in true }
    var readings: [Reading] = []
    for (year, times) in layouts {
      for time in times where (length...length + 1).contains(4 + year + time) {
        guard let seconds = secondsOfDay(number % power(time), digits: time) else { continue }
        for order in Order.allCases {
          guard let day = midnight(number / power(time), in: order, yearDigits: year) else {
            continue
          }
          readings.append(Reading(latest: day + seconds + zoneSpread, hasCentury: year == 4))
        }
      }
    }
    return readings
  }

  private static func secondsOfDay(_ time: UInt64, digits: Int) -> Double? {
    let clock = digits < 6 ? time * power(6 - digits) : time / power(digits - 6)
    let hour = clock / 10_000
    let minute = clock / 100 % 100
    let second = clock % 100
    guard hour < 24 || clock == 240_000, minute < 60, second <= 60 else { return nil }
    return Double(hour * 3_600 + minute * 60 + second)
  }

  private static func midnight(_ date: UInt64, in order: Order, yearDigits: Int) -> Double? {
    let (year, pair) =
      order == .yearMonthDay
      ? (date / 10_000, date % 10_000) : (date % power(yearDigits), date / power(yearDigits))
    let month = order == .dayMonthYear ? pair % 100 : pair / 100
    let day = order == .dayMonthYear ? pair / 100 : pair % 100
    guard (1...12).contains(month), (1...31).contains(day), yearDigits == 2 || year / 100 == 20
    else { return nil }
    var parts = tm()
    parts.tm_year = 100 + Int32(year % 100)
    parts.tm_mon = Int32(month) - 1
    parts.tm_mday = Int32(day)
    let seconds = timegm(&parts)
    return parts.tm_mday == day ? Double(seconds) : nil
  }

  private static func power(_ digits: Int) -> UInt64 {
    (0..<digits).reduce(1) { product, _ in product * 10 }
  }
}
