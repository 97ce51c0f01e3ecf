/// Picking the vault up again after another process has had it.
extension Store {
  /// How long a transaction may wait for a person while another process waits for it.
  private static let longestIdleness: Duration = .seconds(5)

  /// Reads the catalog afresh, and drops the keys that `keybag` no longer has. No connection is open.
  func reread(keybag: Keybag) throws {
    try gate.exclusive {
      let old = layout
      guard case .success(let schema) = old.schema else { return }
      let isCurrent = { (key: SecretBytes) in keybag.hasKey(withFingerprint: key.fingerprint) }
      let stale = Set(old.allKeys.filter { !isCurrent($0.value) }.keys)
      let remaining = old.without(stale)
      let catalog = try remaining.file(.main).readCatalog()
        .verified(vaultID: old.vaultID, key: old.verifyingKey)
      guard catalog.generation >= schema.catalog.generation else { throw Layout.catalogIsOld }
      guard catalog.generation > schema.catalog.generation || !stale.isEmpty else { return }
      replaceLayout(with: remaining.with(catalog))
      for compartment in stale { old.allKeys[compartment]?.wipe() }
    }
  }

  func endIdleTransactions() {
    let idle = state.read(\.connected).filter { $0.hasIdled(for: Self.longestIdleness) }
    let reason = CofferError(
      .busy, "The transaction stood idle while another process waited, so it was rolled back.",
      hint: "End it, and run it again in one go.")
    Transaction.demand(.end(reason), of: idle)
  }
}
