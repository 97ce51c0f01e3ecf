import CofferCore

/// A vault's keys, wrapped once for the passphrase and once for each enrolled device.
package struct Keybag: Sendable, Equatable {
  struct Section: Equatable {
    static let passphraseSlot: UInt8 = 1
    static let deviceSlot: UInt8 = 2
    static let deviceKeyPath: UInt8 = 3

    let kind: UInt8
    let body: [UInt8]
  }

  static let maximumDevices: Int = 32

  package let vaultID: [UInt8]
  /// Counts changes, so that the newer of the two copies can be told.
  package var generation: UInt64
  var sections: [Section]
  /// Covers everything above, under a key that the device slots of a vault with a passphrase lack.
  var authenticator: [UInt8]

  package static func newVaultID() -> [UInt8] { Sodium.randomBytes(16) }

  /// Makes all of a vault's keys, and wraps them.
  package static func create(
    vaultID: [UInt8], passphrase: Passphrase?, cost: KDFCost, device: DeviceKey
  ) throws -> (keybag: Keybag, keys: KeySet) {
    try wipingStack {
      var keybag = Keybag(
        vaultID: vaultID, generation: 0,
        sections: [Section(kind: Section.deviceKeyPath, body: Array(device.path.utf8))],
        authenticator: [])
      var keys = try KeySet.random()
      try keybag.add(device, to: &keys)
      let wrapping = try passphrase.map { passphrase in
        let derivation = try KeyDerivation.calibrated(for: cost)
        return Wrapping(derivation: derivation, key: try derivation.deriveKey(from: passphrase))
      }
      try keybag.wrap(keys, under: wrapping)
      return (keybag, keys)
    }
  }

  package var hasPassphrase: Bool { !bodies(Section.passphraseSlot).isEmpty }

  package var derivation: KeyDerivation? { (try? passphraseSlot())?.derivation }

  /// Where the device key was when the vault was made.
  package var deviceKeyPath: String? {
    bodies(Section.deviceKeyPath).first.map { String(decoding: $0, as: UTF8.self) }
  }

  /// The outcome of a passphrase unlock. Release it promptly: it can rewrap the keybag.
  package struct Unlocked {
    package let keys: KeySet
    fileprivate let wrapping: Wrapping
  }

  package func unlock(with passphrase: Passphrase) throws -> Unlocked {
    try wipingStack {
      let (derivation, box) = try passphraseSlot()
      let key = try derivation.deriveKey(from: passphrase)
      guard let contents = Sodium.decrypt(box, key: key, context: context(derivation)) else {
        throw CofferError(.wrongPassphrase, "Wrong passphrase.")
      }
      let keys = try KeySet(decoding: contents)
      try authenticate(with: keys)
      return Unlocked(keys: keys, wrapping: Wrapping(derivation: derivation, key: key))
    }
  }

  /// The keys in `device`'s slot; nil if it is not enrolled.
  package func keys(for device: DeviceKey) throws -> KeySet? {
    try wipingStack {
      let pair = try device.keyPair(vaultID: vaultID)
      for box in bodies(Section.deviceSlot) {
        guard let keys = try pair.open(box).map(KeySet.init(decoding:)) else { continue }
        if !hasPassphrase { try authenticate(with: keys) }
        return keys
      }
      return nil
    }
  }

  /// This keybag with a further slot, for `device`.
  package func enrolling(_ device: DeviceKey, after unlocked: Unlocked) throws -> Keybag {
    try wipingStack {
      var (keybag, keys) = (self, unlocked.keys)
      try add(device, to: &keys)
      try keybag.wrap(keys, under: unlocked.wrapping)
      return keybag
    }
  }

  fileprivate struct Wrapping {
    let derivation: KeyDerivation
    let key: SecretBytes
  }

  /// Short-lived containers enrol at every start. The first device keeps its slot and the next
  /// oldest gives way; it loses nothing, and enrols again at its next unlock.
  private func add(_ device: DeviceKey, to keys: inout KeySet) throws {
    let enrolled = keys.entries.indices.filter { keys.entries[$0].kind == .device }
    if enrolled.count >= Self.maximumDevices { keys.entries.remove(at: enrolled[1]) }
    let publicKey = try device.keyPair(vaultID: vaultID).publicKey
    keys.entries.append(KeySet.Entry(kind: .device, bytes: publicKey))
  }

  private mutating func wrap(_ keys: KeySet, under wrapping: Wrapping?) throws {
    sections.removeAll { $0.kind == Section.passphraseSlot || $0.kind == Section.deviceSlot }
    if let wrapping {
      let box = Sodium.encrypt(
        keys.encoded(), key: wrapping.key, context: context(wrapping.derivation))
      sections.append(
        Section(kind: Section.passphraseSlot, body: wrapping.derivation.encoded + box))
    }
    let shared = (wrapping == nil ? keys : keys.forDevices).encoded()
    for device in keys.entries where device.kind == .device {
      sections.append(
        Section(kind: Section.deviceSlot, body: try Sodium.seal(shared, to: device.bytes)))
    }
    generation += 1
    guard let key = keys.first(.keybagAuthentication) else { throw Self.altered }
    authenticator = Sodium.authenticator(of: authenticatedBytes, key: key)
  }

  private func authenticate(with keys: KeySet) throws {
    guard let key = keys.first(.keybagAuthentication),
      Sodium.verify(authenticator, of: authenticatedBytes, key: key)
    else { throw Self.altered }
  }

  private static let altered: CofferError = CofferError(
    .damaged, "The keybag was changed by someone without the passphrase.",
    hint: "Restore keybag and keybag.copy from a backup.")

  private func passphraseSlot() throws -> (derivation: KeyDerivation, box: [UInt8]) {
    guard let body = bodies(Section.passphraseSlot).first else {
      throw CofferError(.wrongPassphrase, "This vault has no passphrase.")
    }
    var reader = ByteReader(body)
    guard let derivation = try? KeyDerivation(from: &reader) else { throw Self.altered }
    return (derivation, Array(reader.rest))
  }

  private func context(_ derivation: KeyDerivation) -> [UInt8] {
    Self.magic + vaultID + derivation.encoded
  }

  private func bodies(_ kind: UInt8) -> [[UInt8]] {
    sections.filter { $0.kind == kind }.map(\.body)
  }
}
