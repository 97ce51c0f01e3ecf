import FoundationEssentials

/// Reads the column that a retention counts from.
enum RowTime {
  /// An SQL function that gives Unix seconds, or NULL for a value that is not surely a time.
  static let function: String = Schema.reservedPrefix + "time"

  /// Seconds, milliseconds, microseconds and nanoseconds, for the years 2000 to 2286. Today as
  /// 20261231, a Julian day, .NET ticks or Core Data's seconds would pass for an earlier year, and
  /// be purged at once.
  private static let plausibleSeconds: Range<Double> = 946_684_800..<1e10

  static func addFunction(to connection: Connection) throws {
    try connection.addFunction(function, arity: 1) { seconds(in: $0[0]).sqlValue }
  }

  private static func seconds(in value: BorrowedValue) -> Double? {

    switch value {
    case .integer(let number): return seconds(Double(number))
    case .real(let number): return seconds(number)
    case .bytes(let bytes, true) where bytes.count <= 64:
      let text = String(decoding: bytes, as: UTF8.self).trimmed
      // The year 1 is how some languages write "not set".
      return Date(sqlValue: .text(text)).flatMap {
        text.hasPrefix("0") ? nil : $0.timeIntervalSince1970
      }
        ?? Double(text).flatMap(seconds)
    case .bytes, .null: return nil
    }
  }

  private static func seconds(_ number: Double) -> Double? {
    [1, 1e3, 1e6, 1e9].lazy.map { number / $0 }.first(where: plausibleSeconds.contains)
  }
}
