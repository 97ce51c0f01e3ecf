import FoundationEssentials
import Glibc

extension Date: SQLValueConvertible {
  /// Years 0 to 9999, which is what four digits and SQLite's date functions cover.
  private static let textRange: Range<Double> = -62_167_219_200..<253_402_300_799

  /// UTC text to the millisecond, such as `2026-01-31 09:30:00.250`, with no fraction for a whole
  /// second. It sorts and compares with `CURRENT_TIMESTAMP`.
  public var sqlValue: SQLValue {
    guard Self.textRange.contains(timeIntervalSince1970) else {
      return .real(timeIntervalSince1970)
    }
    let total = Int((timeIntervalSince1970 * 1_000).rounded())
    let milliseconds = (total % 1_000 + 1_000) % 1_000
    var seconds = time_t((total - milliseconds) / 1_000)
    var parts = tm()
    gmtime_r(&seconds, &parts)
    func padded(_ number: some BinaryInteger, _ width: Int = 2) -> String {
      String(("000" + String(number)).suffix(width))
    }
    return .text(
      "\(padded(parts.tm_year + 1_900, 4))-\(padded(parts.tm_mon + 1))-\(padded(parts.tm_mday)) "
        + "\(padded(parts.tm_hour)):\(padded(parts.tm_min)):\(padded(parts.tm_sec))"
        + (milliseconds == 0 ? "" : ".\(padded(milliseconds, 3))"))
  }

  /// Reads ISO 8601 text, which is UTC unless it has an offset, or Unix seconds.
  public init?(sqlValue: SQLValue) {
    switch sqlValue {
    case .integer(let seconds):
      // It would be milliseconds, or finer, and a guess could be wrong by centuries.
      guard Self.textRange.contains(Double(seconds)) else { return nil }
      self.init(timeIntervalSince1970: Double(seconds))
    case .real(let seconds): self.init(timeIntervalSince1970: seconds)
    case .text(let text):
      var scanner = DateScanner(rest: text.utf8[...])
      guard let seconds = scanner.unixTime() else { return nil }
      self.init(timeIntervalSince1970: seconds)
    default: return nil
    }
  }
}

private struct DateScanner {
  var rest: Substring.UTF8View

  mutating func unixTime() -> Double? {
    guard let year = number(4, 0...9_999), skip("-"), let month = number(2, 1...12), skip("-"),
      let day = number(2, 1...31)
    else { return nil }
    var parts = tm()
    (parts.tm_year, parts.tm_mon, parts.tm_mday) = (year - 1_900, month - 1, day)
    let midnight = Double(timegm(&parts))
    guard parts.tm_mday == day else { return nil }
    if rest.isEmpty { return midnight }
    guard skip("Tt "), let time = timeOfDay(), let offset = offset(), rest.isEmpty else {
      return nil
    }
    return midnight + time - offset
  }

  private mutating func timeOfDay() -> Double? {
    guard let hour = number(2, 0...24), skip(":"), let minute = number(2, 0...59),
      let second = skip(":") ? number(2, 0...60) : 0
    else { return nil }
    var time = Double(hour * 3_600 + minute * 60 + second)
    if skip(".,") {
      let digits = rest.prefix { (48...57).contains($0) }
      guard !digits.isEmpty else { return nil }
      time += Double("0." + String(decoding: digits, as: UTF8.self)) ?? 0
      rest = rest.dropFirst(digits.count)
    }
    return time
  }

  private mutating func offset() -> Double? {
    _ = skip(" ")
    if rest.isEmpty || skip("Zz") { return 0 }
    let isBehind = skip("-")
    guard isBehind || skip("+"), let hours = number(2, 0...23),
      let minutes = skip(":") || !rest.isEmpty ? number(2, 0...59) : 0
    else { return nil }
    return Double(hours * 3_600 + minutes * 60) * (isBehind ? -1 : 1)
  }

  private mutating func number(_ width: Int, _ range: ClosedRange<Int32>) -> Int32? {
    let digits = rest.prefix(width)
    guard digits.count == width, digits.allSatisfy({ (48...57).contains($0) }) else { return nil }
    rest = rest.dropFirst(width)
    let value = digits.reduce(Int32(0)) { $0 * 10 + Int32($1 - 48) }
    return range.contains(value) ? value : nil
  }

  private mutating func skip(_ anyOf: String) -> Bool {
    guard let next = rest.first, anyOf.utf8.contains(next) else { return false }
    rest = rest.dropFirst()
    return true
  }
}
