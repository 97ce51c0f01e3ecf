/// What in a vault depends on its having a passphrase.
struct PassphraseNeeds {

  private let transaction: Transaction

  init(in transaction: Transaction) { self.transaction = transaction }

  /// Throws if anything forbids removing the passphrase, or is closed and might.
  func requireNone() throws {
    let needy = try transaction.withConnection { connection in
      // The catalog shows a table that is closed. Other data must be looked at where it is, since the
      // device key could have hidden its names.
      let catalog = connection.schema.catalog
      if !catalog.tables.contains(where: \.needsPassphrase) {
        for home in catalog.compartments { try connection.requireAttached(home) }
      }
      return try Vault.storedFeatures.flatMap { try $0.dataNeedingPassphrase(on: connection) }
    }
    guard !needy.isEmpty else { return }
    throw CofferError(
      .refused,
      "The passphrase cannot be removed while the vault has \(needy.joined(separator: ", ")).",
      hint: "Sensitive and highly sensitive data needs one.")
  }

}
