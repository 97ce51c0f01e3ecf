import FoundationEssentials

/// What a vault holds, under which rules. It has names and counts, and no stored value.
public struct Inventory: Sendable {
  /// One table, or what one compartment has of a collection, of `files:` or of `keychain:`.
  public struct Item: Sendable {
    /// Its name.
    public let name: String
    /// Whether it is anything but a table.
    public let isCollection: Bool
    /// Where it lives.
    public let compartment: Compartment
    /// How long its rows are kept, in words; nil if that is not stated.
    public let retention: String?
    /// Nil while it is closed.
    public let rowCount: Int?
    /// The columns that say whom a row is about.
    public let subjects: [String]
    /// The detectors that are turned off for it, its triggers that declassify, and any accepted risk.
    public let exceptions: [String]
    /// What deserves a second look.
    public let warnings: [String]
  }

  /// When it was taken.
  public let time: Date
  /// The most sensitive first.
  public let items: [Item]
  /// About the vault as a whole.
  public let warnings: [String]
}

extension Inventory.Item {
  static let keptForever: String = "Highly sensitive data is kept forever."

  /// For what one compartment has of anything but a table. `count` is nil if that is closed.
  init(
    collection name: String, in home: Compartment, count: Int?, retention: String?,
    keepsSomeForever: Bool = false, exceptions: [String] = []
  ) {
    self.init(
      name: name, isCollection: true, compartment: home, retention: retention, rowCount: count,
      subjects: [],
      exceptions: exceptions,
      warnings: keepsSomeForever && home.classification == .highlySensitive
        ? [Self.keptForever] : [])
  }
}
