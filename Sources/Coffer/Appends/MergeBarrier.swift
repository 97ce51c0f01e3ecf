import Synchronization

/// Keeps a table closed, at an unlock, until the rows that were appended to it have joined it.
final class MergeBarrier: Sendable {
  /// One transaction's view of it.
  struct Watch {
    private let mergeBarrier: MergeBarrier
    private let isHeld: Bool
    private let mergesEnded: Int
    private var waiting: Set<Name>?

    init(_ mergeBarrier: MergeBarrier, isHeld: Bool) {
      self.mergeBarrier = mergeBarrier
      self.isHeld = isHeld
      mergesEnded = mergeBarrier.ended.load(ordering: .sequentiallyConsistent)
    }

    /// Only a transaction that has overlapped a merge needs to look at the queue.
    mutating func requireMerged(for facts: StatementFacts, on connection: VaultConnection) throws {
      guard mergeBarrier.begun.load(ordering: .sequentiallyConsistent) != mergesEnded,
        !(isHeld && mergeBarrier.wasHolding.load(ordering: .sequentiallyConsistent))
      else { return }
      for table in facts.readTables.union(facts.writtenTables) {
        guard let home = connection.schema.compartment(of: table),
          home.protection == .completeUnlessOpen
        else { continue }
        if waiting == nil { waiting = Set(try AppendQueue(connection).counts().keys) }
        if waiting?.contains(table) == true { throw CofferError.locked(table: table, in: home) }
      }
    }
  }

  private let begun: Atomic<Int> = Atomic(0)
  private let ended: Atomic<Int> = Atomic(0)
  /// A hold from before the unlock has never let go of its tables.
  private let wasHolding: Atomic<Bool> = Atomic(false)

  /// Call before the files open.
  func willMerge(isHolding: Bool) {
    wasHolding.store(isHolding, ordering: .sequentiallyConsistent)
    begun.add(1, ordering: .sequentiallyConsistent)
  }

  func didMerge() { ended.add(1, ordering: .sequentiallyConsistent) }
}
