import FoundationEssentials

/// How long a record or a protected file is kept after it is put.
@nonexhaustive public enum Retention: Sendable, Hashable {
  /// Until it is deleted.
  case forever
  /// This many days.
  case days(Int)

  /// Nil for never.
  func expiry(from now: Date) throws -> Date? {
    guard case .days(let days) = self else { return nil }
    guard (1...365_000).contains(days) else {
      throw CofferError(.invalidInput, "A retention is 1 to 365,000 days, or forever.")
    }
    return now + Double(days) * 86_400
  }
}
