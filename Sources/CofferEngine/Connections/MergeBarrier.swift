import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage
import Synchronization

/// Keeps a table closed, at an unlock, until the rows that were queued for it have joined it.
package final class MergeBarrier: Sendable {
  /// One transaction's view of it.
  struct Watch {
    private let barrier: MergeBarrier
    private let isUnderHold: Bool
    private let mergesEnded: Int
    private var waiting: Set<Name>?

    init(_ barrier: MergeBarrier, isUnderHold: Bool) {
      self.barrier = barrier
      self.isUnderHold = isUnderHold
      mergesEnded = barrier.ended.load(ordering: .sequentiallyConsistent)
    }

    /// Only a transaction that has overlapped a merge needs to look at the queue.
    mutating func requireMerged(for facts: StatementFacts, on connection: VaultConnection) throws {
      guard barrier.begun.load(ordering: .sequentiallyConsistent) != mergesEnded,
        !(isUnderHold && barrier.wasHolding.load(ordering: .sequentiallyConsistent))
      else { return }
      for table in facts.readTables.union(facts.writtenTables) {
        guard let home = connection.schema.compartment(of: table),
          home.protection == .completeUnlessOpen
        else { continue }
        if waiting == nil {
          waiting = try connection.settings.features.rowQueue.waitingTables(connection)
        }
        if waiting?.contains(table) == true { throw CofferError.locked(table: table, in: home) }
      }
    }
  }

  private let begun: Atomic<Int> = Atomic(0)
  private let ended: Atomic<Int> = Atomic(0)
  /// A hold from before the unlock has never let go of its tables.
  private let wasHolding: Atomic<Bool> = Atomic(false)

  /// Call before the files open.
  package func willMerge(isHolding: Bool) {
    wasHolding.store(isHolding, ordering: .sequentiallyConsistent)
    begun.add(1, ordering: .sequentiallyConsistent)
  }

  package func didMerge() { ended.add(1, ordering: .sequentiallyConsistent) }
}
