/// Picking the vault up again after another process has had it.
extension Store {
  /// How long a transaction may wait for a person while another process waits for it.
  private static let longestIdleness: Duration = .seconds(5)

  /// Reads the catalog afresh, with keys that are current. No connection is open.
  func reread(with renewal: KeyRenewal) throws {
    try commitLock.exclusive {
      let old = layout
      guard case .success(let schema) = old.schema else { return }
      let current = try Dictionary(
        uniqueKeysWithValues: old.allKeys.compactMap { compartment, key in
          try renewal.current(key) { $0.key(for: compartment) }.map { (compartment, $0) }
        })
      // The catalog's key changes with the main file's. The device key could forge that succession, so the
      // best key that changed must vouch for it. Its own last step may be of a later rotation, which was
      // interrupted before the main file.
      let hasNewMain = current[.main]?.key !== old.keys[.main]
      let best = current.sorted { $0.key > $1.key }.first { $0.value.verifyingKey != nil }?.value
      let vouched = best?.vouchesFor.first { $0 == current[.main]?.verifyingKey }
      let renewed = try Layout(
        directory: old.directory, vaultID: old.vaultID, schema: old.schema,
        keys: current.filter { old.keys[$0.key] != nil }.mapValues(\.key),
        heldKeys: current.filter { old.heldKeys[$0.key] != nil }.mapValues(\.key),
        signingKey: old.signingKey.flatMap {
          try renewal.current($0, or: \.catalogSigningKey)?.key
        },
        verifyingKey: hasNewMain ? vouched ?? [] : old.verifyingKey, mainFault: old.mainFault)
      let (stored, fault) = try MainFileFallback.catalog(
        of: renewed, verifyingKey: renewed.verifyingKey)
      if let fault, old.mainFault == nil { throw fault }
      let catalog = stored.catalog
      guard catalog.generation >= schema.catalog.generation else { throw Layout.catalogIsOld }
      let stale = old.allKeys.filter { current[$0.key]?.key !== $0.value }
      guard catalog.generation > schema.catalog.generation || !stale.isEmpty else { return }
      replaceLayout(with: renewed.with(catalog))
      for key in stale.values { wipe(key) }
      if renewed.signingKey !== old.signingKey { old.signingKey?.wipe() }
      guard stale.keys.contains(where: { current[$0] == nil && catalog.compartments.contains($0) })
      else { return }
      settings.onNotice(
        Notice(
          .compartmentUnusable,
          "The vault's keys were replaced while this process did not answer. Unlock it again."))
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

/// Finds what has become of a key that a process kept while another had the vault.
struct KeyRenewal {
  struct Outcome {
    let key: SecretBytes
    /// The catalog's public key that came with it, if it is a new key.
    let verifyingKey: [UInt8]?
    /// Each public key of the catalog that a rotation has announced to its holder, in force or not.
    let vouchesFor: [[UInt8]]
  }

  let keyring: Keyring
  let successions: [Succession]

  /// The key itself, its successor, or what `fallback` finds in the device's slot. Nil if the keybag has
  /// none of those.
  func current(_ key: SecretBytes, or fallback: (KeySet) -> SecretBytes?) throws -> Outcome? {
    let keybag = keyring.copies
    var candidates: [(key: SecretBytes, verifyingKey: [UInt8]?)] = [(key, nil)]
    // A rotation that was interrupted has told of keys that never came into force.
    for succession in successions {
      candidates += try candidates.compactMap { try succession.successor(of: $0.key) }.map {
        ($0.key, $0.verifyingKey)
      }
    }
    // One altered copy must neither take a key away, nor keep one that the other has replaced.
    let answers = try candidates.map { try keybag.hasKey(withFingerprint: $0.key.fingerprint) }
    if let index = answers.firstIndex(of: true) ?? answers.lastIndex(of: nil) {
      return Outcome(
        key: candidates[index].key, verifyingKey: candidates[index].verifyingKey,
        vouchesFor: candidates.compactMap(\.verifyingKey))
    }
    // Without it the compartment closes, with a notice.
    guard let keys = try? keyring.device()?.opens, let key = fallback(keys) else { return nil }
    return Outcome(
      key: key, verifyingKey: keys.catalogVerifyingKey, vouchesFor: [keys.catalogVerifyingKey])
  }
}
