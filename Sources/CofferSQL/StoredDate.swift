import FoundationEssentials

extension Date: SQLValueConvertible {
  /// UTC text to the millisecond, such as `2026-01-31 09:30:00.250`, with no fraction for a whole
  /// second. It sorts and compares with `CURRENT_TIMESTAMP`.
  public var sqlValue: SQLValue { DateText().text(of: self).map(SQLValue.text) ?? remoteValue }

  /// Reads ISO 8601 text, which is UTC unless it has an offset; Unix time in seconds, milliseconds,
  /// microseconds or nanoseconds; or a Julian day. Nil for a number that could well be two of those.
  public init?(sqlValue: SQLValue) {
    guard let date = StoredDate(sqlValue)?.date else { return nil }
    self = date
  }

  /// For a year that four digits do not cover: Unix seconds, marked as such where the bare number,
  /// or the integer that a column may make of it, would be read as another date.
  private var remoteValue: SQLValue {
    let seconds = timeIntervalSince1970
    let bare = [.real(seconds), Int64(exactly: seconds).map(SQLValue.integer)].compactMap { $0 }
    let isClear = !seconds.isFinite || bare.allSatisfy { Date(sqlValue: $0) == self }
    return isClear ? .real(seconds) : .text("\(seconds)s")
  }
}

/// A date in a column, and the way in which it is written there.
package struct StoredDate {
  package enum Format: Equatable, Sendable {
    case text(DateText)
    case number(DateNumber)
  }

  /// Years 0 to 9999 in Unix seconds, which is what four digits and SQLite's date functions cover.
  static let years: Range<Double> = -62_167_219_200..<253_402_300_800

  package let date: Date
  package let format: Format

  /// Nil if the value is not surely a date.
  package init?(_ value: SQLValue) {
    let seconds: Double
    if case .text(let text) = value {
      var scanner = DateScanner(rest: text.utf8[...])
      guard let time = scanner.unixTime() ?? Self.remoteSeconds(in: text) else { return nil }
      seconds = time
      format = .text(scanner.style)
    } else {
      guard let number = DateNumber(of: value), let time = number.seconds(in: value) else {
        return nil
      }
      seconds = time
      format = .number(number)
    }
    date = Date(timeIntervalSince1970: seconds)
  }

  private static func remoteSeconds(in text: String) -> Double? {
    guard text.hasSuffix("s"), let seconds = Double(text.dropLast()), seconds.isFinite,
      abs(seconds) > -years.lowerBound
    else { return nil }
    return seconds
  }
}

extension StoredDate.Format {
  /// That of `Date.sqlValue`.
  package static let own: Self = .text(DateText())

  /// The ways of writing a date that are looked for where it is a key.
  package static let common: [Self] =
    [
      DateText(), DateText(fractionDigits: 3), DateText(separator: nil), DateText(separator: "T"),
      DateText(separator: "T", zone: "Z"), DateText(separator: "T", fractionDigits: 3, zone: "Z"),
      DateText(separator: "T", zone: "+00:00"),
    ].map(Self.text) + (DateNumber.unixUnits + [.julianDay]).map(Self.number)

  /// `date` written in this way. Nil if it would not be read back to the millisecond.
  package func value(of date: Date) -> SQLValue? {
    let value =
      switch self {
      case .text(let style): style.text(of: date).map(SQLValue.text)
      case .number(let number): number.value(of: date)
      }
    guard let value, let read = Date(sqlValue: value), abs(read.timeIntervalSince(date)) < 0.001
    else { return nil }
    return value
  }

  /// Whether both are text, or both count in the same unit.
  package func isLike(_ other: Self) -> Bool {
    if case .text = self, case .text = other { return true }
    return self == other
  }
}
