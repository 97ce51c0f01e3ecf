/// How bad a leak of some data would be. It selects the storage policy.
///
/// Classifications are ordered: `consumerGrade < sensitive < highlySensitive`.
public enum Classification: String, Sendable, Codable, CaseIterable, Comparable,
  CustomStringConvertible
{
  /// The owner's own ordinary data, and reference data.
  case consumerGrade = "consumer-grade"
  /// Personal data about people other than the device's owner, and shared secrets.
  case sensitive
  /// Payment data, national identifiers, password hashes, private keys, health data and the like.
  case highlySensitive = "highly-sensitive"

  /// The spelling used in migrations and on the command line.
  public var description: String { rawValue }

  /// Whether a leak of `lhs` would do less harm than a leak of `rhs`.
  public static func < (lhs: Self, rhs: Self) -> Bool { lhs.rank < rhs.rank }

  /// Part of the file format.
  package var rank: UInt8 {
    switch self {
    case .consumerGrade: 0
    case .sensitive: 1
    case .highlySensitive: 2
    }
  }
}
