extension Vault {
  /// Lists every table and collection with its rules. It works while locked, without the counts of
  /// what is closed.
  public func inventory() async throws -> Inventory {
    let items = try await scheduler.run(.pinnedRead, countsAsActivity: false) { transaction in
      try transaction.releaseLease()
      return try Self.storedFeatures.flatMap { try $0.inventory(in: Reader(transaction)) }
    }
    let warnings = keyring.concerns(in: store.directory).filter {
      $0.check != .loosePermissions
    }
    return Inventory(
      time: configuration.now(),
      items: items.sorted {
        ($1.compartment.classification, $0.name.folded) < (
          $0.compartment.classification, $1.name.folded
        )
      },
      warnings: warnings.map(\.description))
  }
}
