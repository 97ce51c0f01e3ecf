/// What in a vault depends on its having a passphrase.
struct PassphraseNeeds {
  static let itemsToDelete: String =
    "accessibility = '\(KeychainItem.Accessibility.whenPassphraseSet)'"

  private let transaction: Transaction

  init(in transaction: Transaction) { self.transaction = transaction }

  func hasItemsToDelete() throws -> Bool {
    try transaction.withConnection {
      try !KeychainTable(connection: $0, deviceKey: nil).select(Self.itemsToDelete).isEmpty
    }
  }

  /// Throws if anything forbids removing the passphrase, or is closed and might.
  func requireNone() throws {
    let needy = try transaction.withConnection { connection in
      let tables = connection.schema.catalog.tables.filter {
        $0.compartment.classification > .consumerGrade && $0.acceptedRisk == nil
      }
      return tables.isEmpty ? try others(on: connection) : tables.map(\.name.description)
    }
    guard !needy.isEmpty else { return }
    throw CofferError(
      .refused,
      "The passphrase cannot be removed while the vault has \(needy.joined(separator: ", ")).",
      hint: "Sensitive and highly sensitive data needs one.")
  }

  /// It looks in every compartment, since the device key could have hidden a closed one's names.
  private func others(on connection: VaultConnection) throws -> [String] {
    var needy: [String] = []
    for home in connection.schema.catalog.compartments {
      try connection.requireAttached(home)
      guard home.classification > .consumerGrade else { continue }
      var tables = [(FileTable.name, "protected files")]
      if home.protection == .completeUnlessOpen {
        tables.append((SetAsideTable.name, "rows that were set aside"))
      }
      needy += try tables.filter {
        try !connection.runInternal("SELECT 1 FROM \(home.qualify($0.0)) LIMIT 1").isEmpty
      }.map(\.1)
      guard home.protection != .none else { continue }
      needy += try connection.runInternal(
        "SELECT DISTINCT collection FROM \(home.qualify(RecordTable.name))"
      )
      .map { try RecordTable.label($0.decode(String.self)).description }
    }
    let items = try KeychainTable(connection: connection, deviceKey: nil).select(
      "NOT \(Self.itemsToDelete)"
    ).map(\.item).filter {
      $0.presence == .passphrase || $0.classification > .consumerGrade && $0.acceptedRisk == nil
    }
    return needy
      + (items.isEmpty ? [] : ["\(counted(items.count, "keychain item")) other than plain tokens"])
  }
}
