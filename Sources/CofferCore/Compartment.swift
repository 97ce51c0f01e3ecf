/// A classification and a protection class: one encrypted file with a key of its own.
public struct Compartment: Sendable, Hashable, Codable, Comparable, CustomStringConvertible {
  /// How bad a leak of this compartment would be.
  public let classification: Classification
  /// When this compartment can be opened.
  public let protection: ProtectionClass

  package init(_ classification: Classification, _ protection: ProtectionClass) {
    self.classification = classification
    self.protection = protection
  }

  /// For example `sensitive/complete`.
  public var description: String { "\(classification)/\(protection)" }

  /// The compartment's file, relative to the vault.
  public var fileName: String { "\(classification).\(protection).db" }

  /// Orders by protection class, then by classification.
  public static func < (lhs: Self, rhs: Self) -> Bool { lhs.code < rhs.code }

  /// The compartment that every vault has, and that the device key opens.
  package static let main: Compartment = Compartment(.consumerGrade, .none)

  /// Every compartment that some policy allows, in order.
  package static let all: [Compartment] = ProtectionClass.allCases.flatMap { protection in
    Classification.allCases
      .filter { $0 != .highlySensitive || protection.closesOnLock }
      .map { Compartment($0, protection) }
  }

  /// Names the compartment in the keybag and the intent record.
  package var code: UInt8 { protection.rank << 4 | classification.rank }

  package init?(code: UInt8) {
    guard let found = Self.all.first(where: { $0.code == code }) else { return nil }
    self = found
  }
}
