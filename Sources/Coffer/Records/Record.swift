import FoundationEssentials

/// A stored record. Its `description` does not show its content.
public struct Record: Sendable, Equatable, CustomStringConvertible, CustomReflectable {
  /// Its name within its collection.
  public let id: String
  /// The class under which it is kept.
  public let classification: Classification
  /// When it is purged; nil for never.
  public let expiry: Date?
  /// Its content.
  public let json: String

  /// Its content as a Swift type.
  public func decode<T: Decodable>(_ type: T.Type) throws -> T {
    // The decoder's error may hold a value.
    guard let value = try? JSONDecoder.stored.decode(type, from: Data(json.utf8)) else {
      throw CofferError(.conversion, "The record is not a valid \(type).")
    }
    return value
  }

  /// Names only its class.
  public var description: String { "<\(classification) record>" }

  /// Shows nothing, so that `dump` leaks nothing.
  public var customMirror: Mirror { Mirror(self, children: []) }
}

/// How a record is to be kept. On an update, what is nil stays as it was.
public struct RecordOptions: Sendable {

  /// Whom it is about. A new record is about others unless this says the owner.
  public var about: About?
  /// The lowest class for it. Content can raise that. Asking for less than the content needs, or
  /// than was asked before, is refused.
  public var classification: Classification?
  /// A highly sensitive record must have one.
  public var retention: Retention?
  /// The person with whom it is erased. It makes the record personal data: at least sensitive,
  /// unless it is about the owner.
  public var subject: Subject?

  /// Options with these settings.
  public init(
    about: About? = nil, classification: Classification? = nil, retention: Retention? = nil,
    subject: Subject? = nil
  ) {
    self.about = about
    self.classification = classification
    self.retention = retention
    self.subject = subject
  }
}

/// Where `put` stored a record, and why there.
public struct RecordReceipt: Sendable {
  /// Its name within its collection.
  public let id: String
  /// Its class, with the reasons.
  public let verdict: Verdict
}

/// The records of a collection that could be read.
public struct RecordListing: Sendable {
  /// In the order of their ids.
  public let records: [Record]
  /// Whether a compartment that may have more of them is closed.
  public let isPartial: Bool
}
