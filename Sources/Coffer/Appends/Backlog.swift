import Synchronization

/// Keeps a table closed, at an unlock, until the rows that were appended to it have joined it.
final class Backlog: Sendable {
  private let begun: Atomic<Int> = Atomic(0)
  private let ended: Atomic<Int> = Atomic(0)

  /// What a transaction notes as it begins.
  var mark: Int { ended.load(ordering: .sequentiallyConsistent) }

  /// Call before the files open.
  func willMerge() { begun.add(1, ordering: .sequentiallyConsistent) }

  func didMerge() { ended.add(1, ordering: .sequentiallyConsistent) }

  /// Only a transaction that has overlapped a merge needs to look at the queue.
  func requireMerged(for facts: StatementFacts, since mark: Int, on connection: VaultConnection)
    throws
  {
    guard begun.load(ordering: .sequentiallyConsistent) != mark else { return }
    let used = facts.readTables.union(facts.writtenTables).filter {
      connection.schema.compartment(of: $0)?.protection == .completeUnlessOpen
    }
    guard !used.isEmpty,
      let table = try AppendQueue(connection).counts().keys.first(where: used.contains),
      let compartment = connection.schema.compartment(of: table)
    else { return }
    throw CofferError.locked(table: table, in: compartment)
  }
}
