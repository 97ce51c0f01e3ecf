import CofferCore
import CofferStorage

/// Rows that were queued while their table was closed.
extension Scheduler {
  /// Runs a transaction that must find every queued row in its table, as a migration or an
  /// erasure must. No other process can queue any in between.
  package func runAfterMerging<T: Sendable>(
    _ kind: Transaction.Kind, countsAsActivity: Bool = true,
    _ body: @escaping @Sendable (Transaction) throws -> T
  ) async throws -> T {
    try await store.lease.withoutHandOver {
      try await store.settings.features.rowQueue.merge(self)
      return try await run(kind, countsAsActivity: countsAsActivity, body)
    }
  }

  /// For an unlock or an export, which must not fail because of this.
  package func mergeOrNotify() async {
    await store.failures.attempt(
      .appendTrouble, orSay: "Sealed appends could not be merged, and still wait."
    ) {
      try await store.settings.features.rowQueue.merge(self)
    }
  }
}
