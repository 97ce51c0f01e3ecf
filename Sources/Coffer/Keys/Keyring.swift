import FoundationEssentials

/// A vault's keybag and device key. It hands out the keybag's keys, and keeps none of them.
final class Keyring: @unchecked Sendable {
  private struct State {
    var keybag: Keybag
    /// Of the device key that is enrolled.
    var deviceKeyPath: String?
    var itemKey: DeviceItemKey?
  }

  private let files: KeybagFiles
  private let locator: DeviceKeyLocator
  private let configuration: Vault.Configuration
  private let state: Monitor<State>
  /// Held from opening the keybag to writing it, and for the throttle.
  private let mutex: Exclusion = Exclusion()
  private var throttle: Throttle

  init(_ directory: VaultDirectory, configuration: Vault.Configuration) throws {
    files = directory.keybag
    let keybag = try Self.load(files, configuration)

    locator = DeviceKeyLocator(
      vaultPath: directory.path, keybag: keybag, configuration: configuration)
    self.configuration = configuration
    state = Monitor(State(keybag: keybag))
    throttle = Throttle(directory: directory.handle)
  }

  private static func load(_ files: KeybagFiles, _ configuration: Vault.Configuration) throws
    -> Keybag
  {
    let keybag = try files.load()
    guard keybag.derivation?.isTestCost != true || configuration.allowsTestKDFCost else {
      throw CofferError(
        .refused, "This vault's passphrase has the test cost, which protects nothing.",
        hint: "For a fixture, set `allowsTestKDFCost` in the configuration.")
    }
    return keybag
  }

  /// Takes in what another process has changed.
  func reload() throws {
    try mutex.withLock {
      let stored = try Self.load(files, configuration)
      guard stored.vaultID == keybag.vaultID else { throw CofferError.vaultIsGone }
      state.update { $0.keybag = stored }
      throttle.reload()
    }
  }

  var keybag: Keybag { state.read(\.keybag) }
  var deviceKeyPath: String? { state.read(\.deviceKeyPath) }

  /// How many wrong passphrases have come since the last right one.
  var recentFailures: Int { mutex.withLock { throttle.failures } }

  /// Nil while no device key is enrolled.
  var itemKey: DeviceItemKey? { state.read(\.itemKey) }

  /// The device key and what it opens; nil if it is absent or not enrolled.
  func device() throws -> (key: DeviceKey, opens: KeySet)? {
    for device in try locator.existing() {
      let keys: KeySet?
      do {
        keys = try keybag.keys(for: device)
      } catch let error as CofferError where error.code == .damaged && !keybag.hasPassphrase {
        keys = try tryingBothCopies { copy in
          guard !copy.hasPassphrase, let keys = try copy.keys(for: device) else { throw error }
          return Keybag.Unlocked(deviceKeys: keys)
        }.keys
      }
      guard let keys else { continue }
      try adopt(device)
      return (device, keys)
    }
    return nil
  }

  /// Lends every key to `use`. If that succeeds, mends the keybag and enrols this device.
  func withAllKeys<T>(_ secret: Passphrase?, _ use: (KeySet) throws -> T) throws -> T {
    try mutex.withLock {
      var unlocked = try unlock(with: secret)
      let result = try use(unlocked.keys)
      mend()
      if deviceKeyPath == nil, locator.canHaveKey, keybag.canRewrap(after: unlocked) {
        enrol(after: &unlocked)
      }
      return result
    }
  }

  /// Lets `change` make a new keybag, and hands it a function that stores one.
  func change(
    with secret: Passphrase?,
    _ change: (Keybag, Keybag.Unlocked, _ store: (Keybag) throws -> Void) throws -> Void
  ) throws {
    try mutex.withLock {
      try wipingStack {
        let unlocked = try unlock(with: secret)
        try change(keybag, unlocked, replace)
      }
    }
  }

  static let deviceKeyIsLost: CofferError = CofferError(
    .locked, "This vault has no passphrase, and its device key is not here.",
    hint: "Name the device key that it was made with, or give its recovery key.")

  private func unlock(with secret: Passphrase?) throws -> Keybag.Unlocked {
    if let recoveryKey = secret.flatMap(RecoveryKey.init) {
      let unlocked = try tryingBothCopies { try $0.unlock(with: recoveryKey) }
      throttle.noteSuccess()
      return unlocked
    }
    guard keybag.hasPassphrase else {
      // Whoever has the device key could have put such a vault in the place of the real one.
      guard secret == nil else { throw CofferError.vaultHasNoPassphrase }
      guard let keys = try device()?.opens else { throw Self.deviceKeyIsLost }
      return Keybag.Unlocked(deviceKeys: keys)
    }
    guard let secret else {
      throw CofferError(
        .locked, "This needs the passphrase.",
        hint: "Pass it in, or set a `passphraseProvider` in the configuration.")
    }
    let now = Int(exactly: configuration.now().timeIntervalSince1970.rounded(.down)) ?? 0
    try throttle.admit(at: now)
    var fingerprint: [UInt8]?
    do {
      let unlocked = try tryingBothCopies {
        try $0.unlock(with: secret) { fingerprint = fingerprint ?? $0 }
      }
      throttle.noteSuccess()
      return unlocked
    } catch {
      if let fingerprint { throttle.noteFailure(fingerprint, at: now) }
      throw error
    }
  }

  /// A copy that was altered, checksum and all, shows only now. Its twin may be good.
  private func tryingBothCopies(_ unlock: (Keybag) throws -> Keybag.Unlocked) throws
    -> Keybag.Unlocked
  {
    let first = keybag
    do {
      return try unlock(first)
    } catch let error as CofferError {
      // After a wrong passphrase, only a twin of the same age is tried: an older one may be from
      // before the passphrase was changed.
      guard let twin = try files.copies().first(where: { $0 != first }),
        error.code == .damaged || twin.generation == first.generation,
        let unlocked = try? unlock(twin)
      else { throw error }
      try files.discard(first)
      state.update { $0.keybag = twin }
      return unlocked
    }
  }

  /// Either the new keybag is in force when this returns, or it throws and the old one still is.
  private func replace(with new: Keybag) throws {
    do {
      try files.save(new)
    } catch {
      guard (try? files.load()) == new else { throw error }
      notify(
        .keybagNotMended,
        "The change is in force, but the keybag may have only one copy until the next unlock. \(error)"
      )
    }
    state.update { $0.keybag = new }
  }

  /// Only a keybag that has just proved authentic is written over the other copy.
  private func mend() {
    do {
      for name in try files.save(keybag) {
        notify(.keybagMended, "\(name) was damaged or missing, and was restored from its twin.")
      }
    } catch {
      notify(.keybagNotMended, "The vault has only one usable keybag. \(error)")
    }
  }

  /// The passphrase alone opens the vault, so a failure here does not fail the unlock.
  private func enrol(after unlocked: inout Keybag.Unlocked) {
    do {
      let device = try locator.obtain()
      if try keybag.keys(for: device) == nil {
        try replace(with: keybag.enrolling(device, after: &unlocked))
        let reach = keybag.hasPassphrase ? "" : " It opens everything: the vault has no passphrase."
        notify(.deviceEnrolled, "Enrolled a new device key, \(device.path).\(reach)")
      }
      try adopt(device)
    } catch {
      notify(
        .deviceNotEnrolled,
        "No device key is enrolled, so nothing here opens without the passphrase. \(error)")
    }
  }

  private func adopt(_ device: DeviceKey) throws {
    let itemKey = try DeviceItemKey(device, vaultID: keybag.vaultID)
    state.update { ($0.deviceKeyPath, $0.itemKey) = (device.path, itemKey) }
  }

  private func notify(_ kind: Notice.Kind, _ message: String) {
    configuration.onNotice(Notice(kind, message))
  }
}
