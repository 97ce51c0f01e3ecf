import CofferCore
import CofferSQL
import FoundationEssentials

/// Reads the column that a retention counts from.
///
/// A number may be both a Unix time and the digits of a date. It then counts as the latest time
/// that it could be, so that its row goes only when it has expired on every reading.
package enum RowTime {
  /// An SQL function that gives Unix seconds, or NULL for a value that is not surely a time.
  package static let function: String = Name.reservedPrefix + "time"

  /// Seconds, milliseconds, microseconds and nanoseconds, for the years 2000 to 2286. Today as
  /// 20261231, a Julian day, .NET ticks or Core Data's seconds would pass for an earlier year, and
  /// be purged at once.
  private static let plausibleSeconds: Range<Double> = 946_684_800..<1e10
  private static let year: Double = 366 * 86_400

  package static func addFunction(
    to connection: Connection, now: @escaping @Sendable () -> Date
  ) throws {
    try connection.addFunction(function, arity: 1) { seconds(in: $0[0], now: now).sqlValue }
  }

  /// Conditions on `column` that an index can answer, no two of which hold for one row. They cover every value but
  /// those that have surely not expired at `cutoff`: later Unix times, and text that begins with a later date.
  package static func rangesNotAfter(
    _ cutoff: Double, in column: Name, holdsNumbers: Bool, now: Date
  ) -> [String] {
    let first =
      Int64(
        min(max(cutoff, plausibleSeconds.lowerBound), plausibleSeconds.upperBound - 2).rounded(.up))
      + 1
    let numbers = (0..<4).map { String(repeating: "000", count: $0) }.map {
      ("\(first)\($0)", "10000000000\($0)")
    }
    // Its zone can put a time up to a day before its date.
    let day = Date(
      timeIntervalSince1970: max(cutoff, now.timeIntervalSince1970 - 30 * year) + 2 * 86_400)
    let today = now.formatted(.iso8601)
    var dates: [(String, String)] = []
    if case let start = day.formatted(.iso8601).prefix(10), let firstYear = Int(start.prefix(4)),
      let thisYear = Int(today.prefix(4)), (1_000..<9_998).contains(firstYear),
      start.dropFirst(4).first == "-"
    {
      dates = (firstYear...min(max(firstYear, thisYear) + 1, firstYear + 32)).map {
        ($0 == firstYear ? "'\(start)'" : "'\($0)-01'", "'\($0)-13'")
      }
    }
    let passedOver = (holdsNumbers ? numbers : []) + dates
    let value = "\(column.quoted) COLLATE BINARY"
    let starts = ["\(column.quoted) NOT NULL"] + passedOver.map { "\(value) >= \($0.1)" }
    let ends = passedOver.map { " AND \(value) < \($0.0)" } + [""]
    return ["\(column.quoted) IS NULL"] + zip(starts, ends).map(+)
  }

  package static func isReadable(_ value: SQLValue) -> Bool {
    switch value {
    case .integer(let number): unixSeconds(Double(number)) != nil
    case .real(let number): unixSeconds(number) != nil
    case .text: true
    case .blob, .null: false
    }
  }

  private static func seconds(in value: BorrowedValue, now: () -> Date) -> Double? {
    switch value {
    case .integer(let number):
      return seconds(Double(number), digits: UInt64(exactly: number), now: now)
    case .real(let number): return seconds(number, digits: nil, now: now)
    case .bytes(let bytes, true) where bytes.count <= 64:
      let text = String(decoding: bytes, as: UTF8.self).trimmed
      // No program writes a Unix time with a zero in front, and the year 1 is how some write "not set".
      guard let first = text.utf8.first, (49...57).contains(first) else { return nil }
      return Date(sqlValue: .text(text))?.timeIntervalSince1970
        ?? Double(text).flatMap { seconds($0, digits: UInt64(text), now: now) }
    case .bytes, .null: return nil
    }
  }

  /// `digits` is the number itself where a `Double` would lose the last of them.
  private static func seconds(_ number: Double, digits: UInt64?, now: () -> Date) -> Double? {
    guard let unix = unixSeconds(number),
      let digits = digits ?? UInt64(exactly: number.rounded(.down))
    else { return nil }
    let readings = DateDigits.readings(of: digits)
    guard !readings.isEmpty else { return unix }
    let now = now().timeIntervalSince1970
    // Any two digits make a year, so one that lies far ahead is no reason for doubt.
    let likely = readings.filter { $0.hasCentury || $0.latest < now + year }
    let latest = likely.map(\.latest).reduce(unix, max)
    // An old Unix time that is held back for a date still to come is reported.
    return latest > now + DateDigits.zoneSpread && unix < now - year ? nil : latest
  }

  private static func unixSeconds(_ number: Double) -> Double? {
    [1, 1e3, 1e6, 1e9].lazy.map { number / $0 }.first(where: plausibleSeconds.contains)
  }
}
