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
  /// Its class. A subject in a sensitive table raises it to sensitive.
  public var classification: Classification
  /// With nil, the default of its class.
  public var protection: ProtectionClass?
  /// How long it is kept. With nil, as long as the file that it replaces, or forever.
  public var retention: Retention?
  /// The person with whom it is erased. With nil, that of the file that it replaces.
  public var subject: Subject?
  /// The detectors to turn off for it, by name, as an `allow` directive does.
  public var exceptions: Set<Finding.Kind> = []

  /// Options with the default protection of the class.
  public init(
    _ classification: Classification, retention: Retention? = nil, subject: Subject? = nil
  ) {
    self.classification = classification
    self.retention = retention
    self.subject = subject
  }

  /// Options with a protection class. It is not optional, so that `.none` means that class.
  public init(
    _ classification: Classification, protection: ProtectionClass, retention: Retention? = nil,
    subject: Subject? = nil
  ) {
    self.init(classification, retention: retention, subject: subject)
    self.protection = protection
  }
}

/// The protected files that could be seen.
public struct FileListing: Sendable {
  /// In the order of their names.
  public let files: [ProtectedFile]
  /// Whether a compartment that has more of them is closed.
  public let isPartial: Bool
}
