extension Vault {
  /// Whether the vault has a recovery key.
  public var hasRecoveryKey: Bool { keyring.keybag.hasRecoveryKey }

  /// Sets, changes or removes the passphrase. Only the keybag is rewritten, and transactions go on.
  /// If this throws, the old passphrase still works.
  ///
  /// An old copy of the keybag still opens with the old passphrase.
  ///
  /// - Parameters:
  ///   - current: The passphrase or the recovery key; nil in a vault that has no passphrase.
  ///   - new: With nil the passphrase is removed, which is refused while any data needs one. This
  ///     device's key then opens everything, and other devices' keys nothing.
  ///   - cost: By default, what the current passphrase has.
  public func changePassphrase(from current: Passphrase?, to new: Passphrase?, cost: KDFCost? = nil)
    async throws
  {
    // In the writer's turn, so that no table that needs a passphrase is made meanwhile.
    try await scheduler.run(.write, isUse: false) { [store, keyring] transaction in
      try new?.checkStrength()
      try store.audit.notingFailure {
        try keyring.change(with: current) { keybag, unlocked, save in
          guard let new else {
            try Self.requireNoNeedOfPassphrase(in: transaction)
            guard let device = try keyring.device()?.key else {
              throw CofferError(
                .refused, "With no passphrase and no device key, nothing would open the vault.")
            }
            let changed = try keybag.removingPassphrase(keys: unlocked.keys, leaving: device)
            return try store.replaceKeys(of: [], from: unlocked.keys) { try save(changed) }
          }
          // The device key has seen every key of a vault with no passphrase.
          let unused = try keybag.hasPassphrase ? [] : store.layout.compartmentsWithoutFile()
          let keys = unused.isEmpty ? unlocked.keys : unlocked.keys.renewing(unused)
          let changed = try keybag.setting(
            new, cost: cost ?? keybag.derivation?.cost ?? .default, keys: keys)
          try store.replaceKeys(of: unused, from: keys) { try save(changed) }
        }
      }
      store.audit.recordOrNotify(.passphraseChange, note: new == nil ? "removed" : nil)
    }
  }

  /// Makes a recovery key, in the place of any earlier one. It is not stored, and cannot be shown
  /// again. `passphrase` is nil in a vault that has none.
  public func makeRecoveryKey(with passphrase: Passphrase?) async throws -> RecoveryKey {
    try await lifecycle.exclusively { [store, keyring] in
      let key = RecoveryKey()
      try store.audit.notingFailure {
        try keyring.change(with: passphrase) { keybag, unlocked, save in
          store.audit.open(with: unlocked.keys)
          try save(keybag.setting(key, after: unlocked))
        }
      }
      store.audit.recordOrNotify(.recoveryKey)
      return key
    }
  }

  private static func requireNoNeedOfPassphrase(in transaction: Transaction) throws {
    let catalog = try transaction.withConnection(\.schema.catalog)
    let tables = catalog.tables.filter {
      $0.compartment.classification > .consumerGrade && $0.acceptedRisk == nil
    }
    var needy = tables.map(\.name.description)
    for home in RecordTable.homes(in: catalog)
    where home.classification > .consumerGrade && needy.isEmpty {
      try transaction.withConnection { try $0.requireAttached(home) }
      needy += try Reader(transaction).quietly(
        "SELECT DISTINCT collection FROM \(home.qualify(RecordTable.name))"
      )
      .map { try RecordTable.label($0.decode(String.self)).description }
    }
    guard !needy.isEmpty else { return }
    throw CofferError(
      .refused,
      "The passphrase cannot be removed while the vault has \(needy.joined(separator: ", ")).",
      hint: "Sensitive and highly sensitive data needs one.")
  }
}

extension Layout {
  fileprivate func compartmentsWithoutFile() throws -> [Compartment] {
    let listed = try schema.get().catalog.compartments
    return try Compartment.all.filter {
      try !listed.contains($0) && FileSystem.kind(of: directory.database($0)) == nil
    }
  }
}

extension Store {
  /// Swaps the keys of compartments that have no file, at the same moment as `save` stores them.
  fileprivate func replaceKeys(
    of compartments: [Compartment], from keySet: KeySet, save: () throws -> Void
  ) throws {
    try gate.exclusive {
      // A vault that closed during the derivation may belong to another process by now.
      _ = try layout.schema.get()
      try save()
      let old = layout
      var keys = old.keys
      for compartment in compartments where keys[compartment] != nil {
        keys[compartment] = keySet.key(for: compartment)
      }
      guard !compartments.isEmpty else { return }
      replaceLayout(
        with: Layout(
          directory: old.directory, vaultID: old.vaultID, schema: old.schema, keys: keys,
          signingKey: old.signingKey))
    }
  }
}
