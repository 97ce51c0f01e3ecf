import FoundationEssentials

/// What a purge did to one table, or to one collection.
public struct PurgeResult: Sendable, Equatable {
  /// The table, `records:` and the collection, or `files:`.
  public let name: String
  /// How many expired rows were deleted.
  public internal(set) var deleted: Int = 0
  /// How many rows were kept because their time is NULL or cannot be read.
  public internal(set) var unreadable: Int = 0
  /// How many expired rows were kept because a foreign key or a trigger does not let them go.
  public internal(set) var referenced: Int = 0
  /// Why it was passed over, such as that it is locked.
  public internal(set) var failure: CofferError?
}
