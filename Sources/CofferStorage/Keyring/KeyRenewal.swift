import CofferKeys

/// Finds what has become of a key that a process kept while another had the vault.
package struct KeyRenewal {
  /// What came with a key, of the public keys that check the catalog.
  package struct Provenance {
    /// The one that came with it, if it is a new key.
    package let verifyingKey: [UInt8]?
    /// Each one that a rotation has announced to its holder, in force or not.
    package let vouchesFor: [[UInt8]]
  }

  package typealias Outcome = (key: SecretBytes, provenance: Provenance)

  package let keyring: Keyring
  package let successions: [Succession]

  package init(keyring: Keyring, successions: [Succession]) {
    self.keyring = keyring
    self.successions = successions
  }

  /// The key itself, its successor, or what `fallback` finds in the device's slot. Nil if the keybag has
  /// none of those.
  package func current(_ key: SecretBytes, or fallback: (KeySet) -> SecretBytes?) throws -> Outcome?
  {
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
      let provenance = Provenance(
        verifyingKey: candidates[index].verifyingKey,
        vouchesFor: candidates.compactMap(\.verifyingKey))
      return (candidates[index].key, provenance)
    }
    // Without it the compartment closes, with a notice.
    guard let keys = try? keyring.device()?.opens, let key = fallback(keys) else { return nil }
    return (
      key,
      Provenance(verifyingKey: keys.catalogVerifyingKey, vouchesFor: [keys.catalogVerifyingKey])
    )
  }
}
