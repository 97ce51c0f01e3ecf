import CofferCore

/// A vault's keys, wrapped for the passphrase, the recovery key and each enrolled device.
package struct Keybag: Sendable, Equatable {
  struct Section: Equatable {
    static let passphraseSlot: UInt8 = 1
    static let deviceSlot: UInt8 = 2
    static let deviceKeyPath: UInt8 = 3
    static let deviceBinding: UInt8 = 4
    static let recoverySlot: UInt8 = 5
    static let fingerprints: UInt8 = 6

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
        sections: [
          Section(kind: Section.deviceKeyPath, body: Array(device.path.utf8)),
          Section(kind: Section.deviceBinding, body: [device.binding.rawValue]),
        ],
        authenticator: [])
      var keys = try KeySet.random()
      try keybag.add(device, to: &keys)
      try keybag.wrap(keys, under: passphrase.map { try Wrapping($0, cost: cost) })
      return (keybag, keys)
    }
  }

  package var hasPassphrase: Bool { !bodies(Section.passphraseSlot).isEmpty }

  package var hasRecoveryKey: Bool { !bodies(Section.recoverySlot).isEmpty }

  /// What every device key of this vault is bound to.
  package var deviceBinding: DeviceKey.Binding {
    DeviceKey.Binding(rawValue: bodies(Section.deviceBinding).first?.first ?? 0)
  }

  package var derivation: KeyDerivation? { (try? passphraseSlot())?.derivation }

  /// Where the device key was when the vault was made.
  package var deviceKeyPath: String? {
    bodies(Section.deviceKeyPath).first.map { String(decoding: $0, as: UTF8.self) }
  }

  /// Whether this keybag has the key with `fingerprint`. So a process that kept some keys while
  /// another had the vault can tell, with no passphrase, that they have not been replaced.
  package func hasKey(withFingerprint fingerprint: [UInt8]) -> Bool {
    bodies(Section.fingerprints).contains { body in
      stride(from: 0, to: body.count, by: SecretBytes.fingerprintLength).contains {
        body[$0...].starts(with: fingerprint)
      }
    }
  }

  /// Every key of the vault. Release it promptly: it can rewrap the keybag.
  package struct Unlocked {
    package var keys: KeySet
    /// Nil unless the passphrase opened it.
    fileprivate var wrapping: Wrapping?

    /// What the device key opens in a vault with no passphrase.
    package init(deviceKeys: KeySet) { keys = deviceKeys }

    fileprivate init(keys: KeySet, wrapping: Wrapping?) {
      self.keys = keys
      self.wrapping = wrapping
    }
  }

  /// `isWrong` is told what a wrong passphrase derived to, in a form that is no quicker to guess at
  /// than the keybag itself.
  package func unlock(
    with passphrase: Passphrase, isWrong: (_ fingerprint: [UInt8]) -> Void = { _ in }
  ) throws -> Unlocked {
    try wipingStack {
      let (derivation, box) = try passphraseSlot()
      let key = try derivation.deriveKey(from: passphrase)
      guard let contents = try Sodium.decrypt(box, key: key, context: context(derivation)) else {
        try isWrong(
          Array(Sodium.authenticator(of: Array("coffer wrong passphrase".utf8), key: key).prefix(4))
        )
        let hasBlankEdge = passphrase.bytes.withOwnBytes {
          min($0.first ?? 33, $0.last ?? 33) <= 32
        }
        throw CofferError(
          .wrongPassphrase, "Wrong passphrase.",
          hint: hasBlankEdge
            ? "It begins or ends with a space or an empty line, and those count."
            : "Try again, or give the recovery key.")
      }
      let keys = try KeySet(decoding: contents)
      try authenticate(with: keys)
      return Unlocked(keys: keys, wrapping: Wrapping(derivation: derivation, key: key))
    }
  }

  package func unlock(with recoveryKey: RecoveryKey) throws -> Unlocked {
    try wipingStack {
      let pair = try recoveryKey.keyPair(vaultID: vaultID)
      guard let contents = try bodies(Section.recoverySlot).compactMap(pair.open).first else {
        throw CofferError(
          .wrongPassphrase, "That is not this vault's recovery key.",
          hint: "Only the newest one works.")
      }
      let keys = try KeySet(decoding: contents)
      try authenticate(with: keys)
      return Unlocked(keys: keys, wrapping: nil)
    }
  }

  /// Whether `unlocked` can rewrite every slot. The recovery key cannot write the passphrase's.
  package func canRewrap(after unlocked: Unlocked) -> Bool {
    !hasPassphrase || unlocked.wrapping != nil
  }

  /// The keys in `device`'s slot; nil if it is not enrolled.
  package func keys(for device: DeviceKey) throws -> KeySet? {
    try wipingStack {
      let pair = try device.keyPair(vaultID: vaultID)
      for box in bodies(Section.deviceSlot) {
        guard let keys = try pair.open(box).map(KeySet.init(decoding:)) else { continue }
        // Only a vault with no passphrase gives devices that key, so a slot was then added to it.
        if !hasPassphrase || keys.first(.keybagAuthentication) != nil {
          try authenticate(with: keys)
        }
        return keys
      }
      return nil
    }
  }

  /// This keybag with a further slot, for `device`.
  package func enrolling(_ device: DeviceKey, after unlocked: inout Unlocked) throws -> Keybag {
    try add(device, to: &unlocked.keys)
    return try rewrapped(after: unlocked)
  }

  /// This keybag with `key` in the place of any earlier recovery key.
  package func setting(_ key: RecoveryKey, after unlocked: Unlocked) throws -> Keybag {
    var unlocked = unlocked
    unlocked.keys.entries.removeAll { $0.kind == .recovery }
    unlocked.keys.entries.append(
      KeySet.Entry(kind: .recovery, bytes: try key.keyPair(vaultID: vaultID).publicKey))
    return try rewrapped(after: unlocked)
  }

  /// This keybag under a new passphrase, with a new salt and a cost calibrated afresh.
  package func setting(_ passphrase: Passphrase, cost: KDFCost, keys: KeySet) throws -> Keybag {
    try rewrapped(
      after: Unlocked(keys: keys, wrapping: wipingStack { try Wrapping(passphrase, cost: cost) }))
  }

  /// What wraps keys under `passphrase` with a new salt, and this keybag's cost. It is one derivation.
  package func freshWrapping(for passphrase: Passphrase?, keys: KeySet) throws -> Unlocked {
    guard var derivation, let passphrase else { return Unlocked(keys: keys, wrapping: nil) }
    derivation.salt = Sodium.randomBytes(KeyDerivation.saltLength)
    return Unlocked(
      keys: keys,
      wrapping: Wrapping(
        derivation: derivation, key: try wipingStack { try derivation.deriveKey(from: passphrase) })
    )
  }

  /// This keybag with no passphrase. Device slots then hold every key, so only `device` keeps one.
  package func removingPassphrase(keys: KeySet, leaving device: DeviceKey) throws -> Keybag {
    var keybag = self
    var keys = KeySet(entries: keys.entries.filter { $0.kind != .device })
    try add(device, to: &keys)
    try wipingStack { try keybag.wrap(keys, under: nil) }
    return keybag
  }

  package func rewrapped(after unlocked: Unlocked) throws -> Keybag {
    guard canRewrap(after: unlocked) else {
      throw CofferError(
        .refused, "This takes the passphrase, not the recovery key.",
        hint: "Set a new passphrase first, with `coffer passwd`.")
    }
    var keybag = self
    try wipingStack { try keybag.wrap(unlocked.keys, under: unlocked.wrapping) }
    return keybag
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
    sections.removeAll {
      [Section.passphraseSlot, Section.deviceSlot, Section.recoverySlot, Section.fingerprints]
        .contains($0.kind)
    }
    sections.append(
      Section(kind: Section.fingerprints, body: try keys.inUse.flatMap { try $0.fingerprint }))
    if let wrapping {
      let box = try Sodium.encrypt(
        keys.encoded(), key: wrapping.key, context: context(wrapping.derivation))
      sections.append(
        Section(kind: Section.passphraseSlot, body: wrapping.derivation.encoded + box))
    }
    let shared = try (wrapping == nil ? keys : keys.forDevices).encoded()
    for device in keys.entries where device.kind == .device {
      sections.append(
        Section(kind: Section.deviceSlot, body: try Sodium.seal(shared, to: device.bytes)))
    }
    if let recovery = keys.first(.recovery) {
      sections.append(
        Section(kind: Section.recoverySlot, body: try Sodium.seal(keys.encoded(), to: recovery)))
    }
    generation += 1
    guard let key = keys.first(.keybagAuthentication) else { throw Self.altered }
    authenticator = try Sodium.authenticator(of: authenticatedBytes, key: key)
  }

  /// Whether this was written by someone who had `keys`, which are all of a vault's.
  package func isAuthentic(under keys: KeySet) throws -> Bool {
    guard let key = keys.first(.keybagAuthentication) else { return false }
    return try Sodium.verify(authenticator, of: authenticatedBytes, key: key)
  }

  private func authenticate(with keys: KeySet) throws {
    guard try isAuthentic(under: keys) else { throw Self.altered }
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

extension Keybag.Wrapping {
  fileprivate init(_ passphrase: Passphrase, cost: KDFCost) throws {
    let ahead = passphrase.calibratedCost == cost ? passphrase.derived?.derivation : nil
    derivation = try ahead ?? KeyDerivation.calibrated(for: cost)
    key = try derivation.deriveKey(from: passphrase)
  }
}
