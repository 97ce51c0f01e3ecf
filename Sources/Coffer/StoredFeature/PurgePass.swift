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

/// One purge, as a stored feature sees it.
struct PurgePass: Sendable {
  let scheduler: Scheduler
  let catalog: Catalog
  let now: Date
  /// This process among those that have the vault open.
  let processName: String
  /// What the features before this one have done.
  var results: [PurgeResult] = []

  /// Runs `body` as one write. If that fails, the result is the failure under `name`, so that one table's
  /// trouble does not keep the others from being purged.
  func attempt(_ name: String, _ body: @escaping @Sendable (Writer) throws -> [PurgeResult])
    async throws -> [PurgeResult]
  {
    do {
      return try await scheduler.run(.write, countsAsActivity: false) { try body(Writer($0)) }
    } catch let error as CofferError where error.code != .closed {
      return [PurgeResult(name: name, failure: error)]
    }
  }
}
