/// A vault's keybag and device key. It hands keys out and keeps none.
final class Keyring: Sendable {
  private struct State {
    var keybag: Keybag
    /// Of the device key that is enrolled.
    var deviceKeyPath: String?
  }

  private let files: KeybagFiles
  private let locator: DeviceKeyLocator
  private let notify: @Sendable (Notice) -> Void
  private let state: Monitor<State>

  init(_ directory: VaultDirectory, configuration: Vault.Configuration) throws {
    files = directory.keybag
    let keybag = try files.load()
    guard keybag.derivation?.isTestCost != true || configuration.allowsTestKDFCost else {
      throw CofferError(
        .refused, "This vault's passphrase has the test cost, which protects nothing.",
        hint: "For a fixture, set `allowsTestKDFCost` in the configuration.")
    }
    locator = DeviceKeyLocator(
      directory: directory, vaultID: keybag.vaultID, chosen: configuration.deviceKeyPath,
      recorded: keybag.deviceKeyPath)
    notify = configuration.onNotice
    state = Monitor(State(keybag: keybag))
  }

  var keybag: Keybag { state.read(\.keybag) }
  var deviceKeyPath: String? { state.read(\.deviceKeyPath) }

  /// What the device key opens; nil if it is absent or not enrolled.
  func deviceKeys() throws -> KeySet? {
    for device in try locator.existing() {
      guard let keys = try keybag.keys(for: device) else { continue }
      state.update { $0.deviceKeyPath = device.path }
      return keys
    }
    return nil
  }

  /// Lends every key to `use`. If that succeeds, mends the keybag and enrols this device.
  func withAllKeys<T>(_ passphrase: Passphrase?, _ use: (KeySet) throws -> T) throws -> T {
    let keybag = keybag
    guard keybag.hasPassphrase else {
      // Whoever has the device key could have put such a vault in the place of the real one.
      guard passphrase == nil else { throw CofferError.vaultHasNoPassphrase }
      guard let keys = try deviceKeys() else { throw Self.deviceKeyIsLost }
      let result = try use(keys)
      save(keybag)
      return result
    }
    guard let passphrase else {
      throw CofferError(
        .locked, "Unlocking needs the passphrase.",
        hint: "Pass it to `unlock`, or set a `passphraseProvider` in the configuration.")
    }
    let unlocked = try unlock(with: passphrase)
    let result = try use(unlocked.keys)
    save(self.keybag)
    if deviceKeyPath == nil { enrol(after: unlocked) }
    return result
  }

  /// A copy that was altered, checksum and all, shows only now. Its twin may be good.
  private func unlock(with passphrase: Passphrase) throws -> Keybag.Unlocked {
    let first = keybag
    do {
      return try first.unlock(with: passphrase)
    } catch let error as CofferError {
      // After a wrong passphrase, only a twin of the same age is tried: an older one may be from
      // before the passphrase was changed.
      guard let twin = try files.copies().first(where: { $0 != first }),
        error.code == .damaged || twin.generation == first.generation,
        let unlocked = try? twin.unlock(with: passphrase)
      else { throw error }
      try files.discard(first)
      state.update { $0.keybag = twin }
      return unlocked
    }
  }

  static let deviceKeyIsLost: CofferError = CofferError(
    .locked, "This vault has no passphrase, and its device key is not here.",
    hint: "Name the device key that it was made with. Nothing else opens it.")

  /// Only a keybag that has just proved authentic is written over the other copy.
  private func save(_ keybag: Keybag) {
    do {
      for name in try files.save(keybag) {
        notify(
          Notice(.keybagMended, "\(name) was damaged or missing, and was restored from its twin."))
      }
    } catch {
      notify(Notice(.keybagNotMended, "The vault has only one usable keybag. \(error)"))
    }
  }

  /// The passphrase alone opens the vault, so a failure here does not fail the unlock.
  private func enrol(after unlocked: Keybag.Unlocked) {
    do {
      let device = try locator.obtain()
      guard try keybag.keys(for: device) == nil else { return }
      let enrolled = try keybag.enrolling(device, after: unlocked)
      do {
        try files.save(enrolled)
      } catch {
        // One of the two copies may have been written.
        if (try? files.load()) != enrolled { throw error }
      }
      state.update { $0 = State(keybag: enrolled, deviceKeyPath: device.path) }
      notify(Notice(.deviceEnrolled, "Enrolled a new device key, \(device.path)."))
    } catch {
      notify(
        Notice(
          .deviceNotEnrolled,
          "No device key is enrolled, so nothing here opens without the passphrase. \(error)"))
    }
  }
}
