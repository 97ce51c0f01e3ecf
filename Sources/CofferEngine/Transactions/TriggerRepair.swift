import CofferCore
import CofferSchema

extension Store {
  /// Whether there are `MisstoredTriggers`, and the keys to change the schema are here.
  var canRepairTriggers: Bool {
    let layout = layout
    guard case .success(let schema) = layout.schema, !schema.misstoredTriggers.names.isEmpty
    else { return false }
    return layout.isUnlocked && schema.catalog.compartments.allSatisfy(layout.hasKey)
  }

  /// Commits the repair by itself, so that it neither fails a write nor is undone with one. Returns
  /// what stopped it, if anything. Call with the writer's turn and the lease.
  func repairTriggers() -> CofferError? {
    let turn = TransactionQueue(capacity: 1)
    let repair = Transaction(.schemaChange(using: []), isUnderHold: false, store: self, queue: turn)
    turn.enter(ObjectIdentifier(repair))
    do {
      try repair.run(onBorrowedLease: true) {
        try $0.commit(with: $0.withConnection(Self.makeTriggersTemporary))
      }
      return nil
    } catch {
      failures.report(
        error, as: .storageTrouble,
        "Triggers that release 1.0 stored wrongly could not be corrected.")
      return error as? CofferError
    }
  }

  private static func makeTriggersTemporary(on connection: VaultConnection) throws -> Catalog {
    try connection.translatingErrors {
      var catalog = connection.schema.catalog
      try connection.schema.misstoredTriggers.makeTemporary(in: &catalog, on: connection.sqlite)
      try catalog.noteSchemaDigests(on: connection)
      catalog.generation += 1
      return catalog
    }
  }
}

extension Scheduler {
  /// Any write makes the repair first. An unlock asks for one, since the next may come only after a lock.
  package func repairTriggersIfDue() async {
    guard store.canRepairTriggers else { return }
    try? await run(.write, countsAsActivity: false) { _ in }
  }
}
