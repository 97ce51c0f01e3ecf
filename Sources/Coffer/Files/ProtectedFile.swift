import FoundationEssentials

/// A protected file, without its contents.
public struct ProtectedFile: Sendable, Equatable {
  /// Its name.
  public let name: String
  /// Its length in bytes.
  public let size: Int
  /// Its class and protection.
  public let compartment: Compartment
  /// When it was stored.
  public let modified: Date
  /// When it is purged; nil for never.
  public let expiry: Date?
}

/// How a protected file is to be kept.
public struct FileOptions: Sendable {
  /// Its class.
  public var classification: Classification
  /// With nil, the default of its class.
  public var protection: ProtectionClass?
  /// How long it is kept. With nil, as long as the file that it replaces, or forever.
  public var retention: Retention?
  /// The person with whom it is erased. With nil, that of the file that it replaces.
  public var subject: Subject?
  /// The detectors to turn off for it, by name, as an `allow` directive does.
  public var exceptions: Set<Finding.Kind> = []

  /// Options with these settings.
  public init(
    _ classification: Classification, protection: ProtectionClass? = nil,
    retention: Retention? = nil, subject: Subject? = nil
  ) {
    (self.classification, self.protection, self.retention, self.subject) = (
      classification, protection, retention, subject
    )
  }
}

/// The protected files that could be seen.
public struct FileListing: Sendable {
  /// In the order of their names.
  public let files: [ProtectedFile]
  /// Whether a compartment that has more of them is closed.
  public let isPartial: Bool
}
