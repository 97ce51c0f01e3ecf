import FoundationEssentials

/// What a number that stands for a date counts. Only its size can tell.
package enum DateNumber: Equatable, Sendable {
  case unix(perSecond: Int64)
  case julianDay

  static let unixUnits: [Self] = [1, 1_000, 1_000_000, 1_000_000_000].map { .unix(perSecond: $0) }

  private static let julianEpoch: Double = 2_440_587.5
  /// Years 0 to 9999. As Unix seconds these are six weeks of early 1970.
  private static let julianDays: Range<Double> = 1_721_059.5..<5_373_484.5
  /// Years 1800 to 2199.
  private static let likelyJulianDays: Range<Double> = 2_378_496.5..<2_524_593.5
  /// What a program picks for "never". No clock gives one of these.
  private static let powersOfTen: [Double] = [1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18]

  /// Nil if `value` is no number, or could well stand for either of two dates.
  init?(of value: SQLValue) {
    let unit: Self?
    switch value {
    case .integer(let number): unit = Self.unit(of: Double(number), isReal: false)
    case .real(let number) where StoredDate.years.contains(number):
      unit = Self.unit(of: number, isReal: true)
    case .real(let number):
      // Coffer stores a date beyond the year 9999 as seconds, in a real.
      let isRemote = abs(number) >= 0x1p63 || Self.powersOfTen.contains(abs(number))
      unit = (isRemote ? nil : Self.unit(of: number, isReal: true)) ?? .unix(perSecond: 1)
    default: unit = nil
    }
    guard let unit else { return nil }
    self = unit
  }

  /// Unix seconds.
  func seconds(in value: SQLValue) -> Double? {
    switch (self, value) {
    case (.unix(let perSecond), .integer(let number)):
      Double(number / perSecond) + Double(number % perSecond) / Double(perSecond)
    case (.unix(let perSecond), .real(let number)): number / Double(perSecond)
    // SQLite counts whole milliseconds, and what lies beyond them is the real's own error.
    case (.julianDay, .real(let day)): ((day - Self.julianEpoch) * 86_400_000).rounded() / 1_000
    default: nil
    }
  }

  /// An integer, unless it takes a real to keep the milliseconds. Nil if it does not fit.
  func value(of date: Date) -> SQLValue? {
    let seconds = date.timeIntervalSince1970
    let milliseconds = (seconds * 1_000).rounded()
    switch self {
    case .julianDay:
      // As SQLite works it out, so that the two are equal.
      return .real((milliseconds + Self.julianEpoch * 86_400_000) / 86_400_000)
    case .unix(perSecond: 1):
      return Int64(exactly: milliseconds / 1_000).map(SQLValue.integer)
        ?? .real(milliseconds / 1_000)
    case .unix(let perSecond):
      // A `Date` is not exact beyond microseconds.
      let exact = min(perSecond, 1_000_000)
      guard let ticks = Int64(exactly: (seconds * Double(exact)).rounded()) else { return nil }
      let product = ticks.multipliedReportingOverflow(by: perSecond / exact)
      return product.overflow ? nil : .integer(product.partialValue)
    }
  }

  private static func unit(of number: Double, isReal: Bool) -> Self? {
    if julianDays.contains(number), !number.isMultiple(of: 86_400) {
      let fraction = number - number.rounded(.down)
      if likelyJulianDays.contains(number) { return isReal ? .julianDay : nil }
      if fraction != 0 { return fraction == 0.5 ? .julianDay : nil }
    }
    guard !spellsDay(number) else { return nil }
    for case .unix(let perSecond) in unixUnits {
      let seconds = number / Double(perSecond)
      guard
        StoredDate.years.contains(seconds)
          || seconds == StoredDate.years.upperBound && perSecond > 1_000
      else { continue }
      return isPlausible(seconds, perSecond: perSecond) ? .unix(perSecond: perSecond) : nil
    }
    return nil
  }

  /// Beyond the years 1653 to 2286, the number is also a date from 1968 to 1978 in the next finer
  /// unit, as many a birthday is.
  private static func isPlausible(_ seconds: Double, perSecond: Int64) -> Bool {
    // The ticks of .NET and of Windows would pass for nanoseconds of the last century.
    if perSecond == 1_000_000_000 { return seconds >= 946_684_800 }
    if abs(seconds) < 1e10 { return true }
    // The last day of 9999 is a common "never".
    if seconds >= StoredDate.years.upperBound - 86_400 { return true }
    let isRoundInMilliseconds = seconds.isMultiple(
      of: seconds.isMultiple(of: 86_400) ? 900_000 : 1_000)
    let isYearOne = seconds == -62_135_596_800
    return isYearOne || perSecond == 1 && seconds < 1e11 && !isRoundInMilliseconds
  }

  /// Whether it is YYYYMMDD, which as Unix seconds is in August 1970.
  private static func spellsDay(_ number: Double) -> Bool {
    guard let digits = Int(exactly: number), (1_900...2_099).contains(digits / 10_000) else {
      return false
    }
    return (1...12).contains(digits / 100 % 100) && (1...31).contains(digits % 100)
  }
}

extension Double {
  fileprivate func isMultiple(of other: Double) -> Bool {
    truncatingRemainder(dividingBy: other) == 0
  }
}
