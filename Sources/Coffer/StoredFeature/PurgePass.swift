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

  /// The compartments that its commits have written, whose logs still have what was deleted.
  let written: Monitor<Set<Compartment>> = Monitor([])

  /// Calls `step`, which deletes a little and returns whether there is more, in short writes. If one fails,
  /// `state` is as the last commit left it.
  func inTurns<State: Sendable>(
    _ state: inout State, _ step: @escaping @Sendable (inout State, Writer) throws -> Bool
  ) async throws {
    try await scheduler.runInTurns(&state) { [written] state, transaction in
      let before = try transaction.withConnection(\.sqlite.totalChangedRowCount)
      let hasMore = try step(&state, Writer(transaction))
      // A `DELETE` that finds nothing also counts as a write to its file.
      guard try transaction.withConnection(\.sqlite.totalChangedRowCount) > before else {
        return hasMore
      }
      let files = try transaction.withConnection { $0.compartments { $0 == .write } }
      written.update { $0.formUnion(files) }
      return hasMore
    }
  }

  /// Likewise, for a `step` that counts what it deletes by label. A failure is a result under `name`.
  func results(
    named name: String,
    _ step: @escaping @Sendable (_ deleted: inout [String: Int], Writer) throws -> Bool
  ) async throws -> [PurgeResult] {
    var deleted: [String: Int] = [:]
    let failure = try await failure { try await inTurns(&deleted, step) }
    return deleted.map { PurgeResult(name: $0, deleted: $1) }
      + (failure.map { [PurgeResult(name: name, failure: $0)] } ?? [])
  }

  /// Call in each turn that deletes by `table`'s retention. A migration can commit between two turns.
  func requireSameRetention(as table: TablePolicy, in db: Writer) throws {
    let current = try db.transaction.withConnection { $0.schema.policy(of: table.name) }
    guard current?.retention == table.retention else {
      throw CofferError(
        .busy, "A migration changed \(table.name) or its retention during the purge.",
        hint: "Purge again.", table: table.name.description)
    }
  }

  /// What `body` throws, so that one table's trouble does not keep the others from being purged.
  func failure(of body: () async throws -> Void) async throws -> CofferError? {
    do {
      try await body()
      return nil
    } catch let error as CofferError where error.code != .closed {
      return error
    }
  }
}
