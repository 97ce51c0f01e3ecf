import FoundationEssentials
import Glibc

/// One of the spellings of ISO 8601. The defaults are Coffer's own.
package struct DateText: Equatable, Sendable {
  /// Between the day and the time. With nil, midnight is written as a day alone.
  var separator: Character? = " "
  /// The fewest digits after the seconds.
  var fractionDigits: Int = 0
  /// What follows the time, and the offset from UTC that it stands for.
  var zone: String = ""
  var offset: Double = 0

  /// Nil for a year that four digits do not cover.
  func text(of date: Date) -> String? {
    let time = date.timeIntervalSince1970 + offset
    guard StoredDate.years.contains(time) else { return nil }
    // A `Date` is not exact beyond microseconds.
    let (digits, perSecond) = fractionDigits >= 6 ? (6, 1_000_000) : (3, 1_000)
    let total = Int((time * Double(perSecond)).rounded())
    let ticks = (total % perSecond + perSecond) % perSecond
    var seconds = time_t((total - ticks) / perSecond)
    guard StoredDate.years.contains(Double(seconds)) else { return nil }
    var parts = tm()
    gmtime_r(&seconds, &parts)
    func padded(_ number: some BinaryInteger, _ width: Int = 2) -> String {
      String(("00000" + String(number)).suffix(width))
    }
    let day =
      "\(padded(parts.tm_year + 1_900, 4))-\(padded(parts.tm_mon + 1))-\(padded(parts.tm_mday))"
    if separator == nil, total % (86_400 * perSecond) == 0 { return day }
    let fraction =
      ticks == 0 && fractionDigits == 0
      ? ""
      : "." + padded(ticks, digits) + String(repeating: "0", count: max(0, fractionDigits - digits))
    return day + String(separator ?? " ")
      + "\(padded(parts.tm_hour)):\(padded(parts.tm_min)):\(padded(parts.tm_sec))" + fraction + zone
  }
}

/// Reads ISO 8601.
struct DateScanner {
  var rest: Substring.UTF8View
  /// How what has been scanned is spelt.
  var style: DateText = DateText()

  mutating func unixTime() -> Double? {
    guard let year = number(4, 0...9_999), skip("-"), let month = number(2, 1...12), skip("-"),
      let day = number(2, 1...31)
    else { return nil }
    var parts = tm()
    parts.tm_year = year - 1_900
    parts.tm_mon = month - 1
    parts.tm_mday = day
    let midnight = Double(timegm(&parts))
    guard parts.tm_mday == day else { return nil }
    style.separator = rest.first.map { Character(Unicode.Scalar($0)) }
    if rest.isEmpty { return midnight }
    guard skip("Tt "), let time = timeOfDay() else { return nil }
    style.zone = String(decoding: rest, as: UTF8.self)
    guard let offset = offset(), rest.isEmpty else { return nil }
    style.offset = offset
    // In Coffer's own spelling, three digits come and go with the fraction.
    if style == DateText(fractionDigits: 3), time != time.rounded() { style = DateText() }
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
      style.fractionDigits = digits.count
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
