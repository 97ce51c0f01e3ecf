/// When data can be opened.
///
/// Protection classes are ordered from the weakest, `none`, to the strongest, `complete`.
public enum ProtectionClass: String, Sendable, Codable, CaseIterable, Comparable,
  CustomStringConvertible
{
  /// Always open. Still encrypted, under the device key.
  case none
  /// Open from the first unlock until the vault is closed.
  case untilFirstUnlock = "until-first-unlock"
  /// Open while the vault is unlocked; the weakest protection for highly sensitive data.
  case completeUnlessOpen = "complete-unless-open"
  /// Open only while the vault is unlocked. A lock wipes its keys.
  case complete

  /// The spelling used in migrations and on the command line.
  public var description: String { rawValue }

  /// Whether `lhs` is open at more times than `rhs`.
  public static func < (lhs: Self, rhs: Self) -> Bool { lhs.rank < rhs.rank }

  package var closesOnLock: Bool { self >= .completeUnlessOpen }

  /// Part of the file format.
  package var rank: UInt8 {
    switch self {
    case .none: 0
    case .untilFirstUnlock: 1
    case .completeUnlessOpen: 2
    case .complete: 3
    }
  }
}
