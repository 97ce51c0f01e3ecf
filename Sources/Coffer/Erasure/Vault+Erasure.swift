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
  /// It follows foreign keys to the person's rows, and never into another person's row: there it
  /// clears the reference, or throws `refused`. If it needs a closed compartment, it throws `locked`
  /// and changes nothing.
  ///
  /// ```swift
  /// try await vault.erase(Subject(table: "patients", key: 17))
  /// ```
  @discardableResult
  public func erase(_ subject: Subject) async throws -> Erasure {
    let (erasure, compartments) = try await scheduler.runAfterMerging(
      .write, countsAsActivity: false
    ) {
      try Eraser.erase(subject, in: $0)
    }
    await scheduler.emptyLogs(of: compartments, endingReads: true)
    return erasure
  }
}
