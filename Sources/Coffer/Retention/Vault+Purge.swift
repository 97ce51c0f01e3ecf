extension Vault {
  /// Deletes the rows and records whose retention has run out, and says what it did.
  ///
  /// This also happens at each unlock and on a timer, but those pause after a large jump of the
  /// clock. Calling this says that the clock is right, and they go on.
  @discardableResult
  public func purge() async throws -> [PurgeResult] { try await maintenance.purger.purgeOnDemand() }
}
