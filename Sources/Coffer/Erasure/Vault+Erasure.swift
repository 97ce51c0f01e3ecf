extension Vault {
  /// What `erase(_:)` would take away. It changes nothing, and throws as that would.
  public func planErasure(of subject: Subject) async throws -> Erasure {
    try await scheduler.runAfterMerging(.write, countsAsActivity: false) {
      try Eraser.plan(subject, in: $0)
    }
  }

  /// Removes a person from every table, collection, file and pending append, in one commit, and then from the logs and
  /// full-text indexes, so that even a holder of the keys finds nothing.
  ///
  /// The person is gone at that commit. Large tables are then cleared of traces in short turns, beside other work.
  ///
  /// It follows foreign keys to the person's rows, and never into another person's row: there it
  /// clears the reference, or throws `refused`. If it needs a closed compartment, it throws `locked`
  /// and changes nothing.
  ///
  /// ```swift
  /// try await vault.erase(Subject(table: "patients", key: 17))
  /// ```
  @discardableResult
  public func erase(_ subject: Subject) async throws -> Erasure {
    var (erasure, traces) = try await scheduler.runAfterMerging(
      .write, countsAsActivity: false
    ) {
      try Eraser.erase(subject, in: $0)
    }
    erasure.isComplete = await scheduler.remove(traces, endingReads: true)
    return erasure
  }
}
