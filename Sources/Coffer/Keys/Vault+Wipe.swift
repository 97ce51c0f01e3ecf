/// What a wipe did.
public struct Wipe: Sendable {
  /// The processes that had the vault open, and have wiped their keys.
  public let closedProcesses: [VaultProcess]
  /// Those that did not answer. They may have keys in memory until they wake or end.
  public let unreachedProcesses: [VaultProcess]
  /// Whether the vault's secrets in a TPM were destroyed, so that nothing that the chip had sealed opens an old copy.
  public let destroyedTPMSecret: Bool
}

extension Vault {
  /// Destroys the vault at `path`, for good: first its keybag, then its other files. It takes no
  /// passphrase, and works on a vault that is locked or damaged. If it is interrupted, the vault
  /// does not open, and a second call finishes it.
  ///
  /// Every process that has the vault open closes it at once, and its calls throw `locked`. The
  /// directory stays, with any file that is not Coffer's. So does the device key, which copies may need.
  @discardableResult
  public static func wipe(at path: String) async throws -> Wipe {
    try await wipe(at: path, configuration: Configuration())
  }

  /// Likewise, and destroys a bound vault's secret in the configuration's TPM. Every copy of the vault then opens only
  /// with the recovery key or an unwrap command. If the chip is not there, the files go all the same, and this throws.
  @discardableResult
  public static func wipe(at path: String, configuration: Configuration) async throws -> Wipe {
    try await wipe(
      VaultDirectory.opening(path, evenIfBeingWiped: true), configuration: configuration)
  }

  private static func wipe(_ directory: VaultDirectory, configuration: Configuration) async throws
    -> Wipe
  {
    let workers = WorkerPool()
    let (cells, borrows) = try await workers.run {
      let keybag = try? directory.keybag.load().newest
      let borrows = keybag?.endsWithCells { OwnedCell.owns($0, in: directory) } == false
      // On a full disk there is no marker, and the keys must go all the same.
      if (try? directory.wipeMarker.open(.updateOrCreate)) != nil { try? directory.handle.sync() }
      try directory.destroyKeybag()
      return (keybag?.cells, borrows)
    }
    var closed: [VaultProcess] = []
    var unreached: [VaultProcess] = []
    for (process, outcome) in try await VaultProcess.sendToAll(.wiped, in: directory) {
      if let answer = try? outcome.get() {
        closed.append(answer)
      } else {
        unreached.append(process)
      }
    }
    let destroyedSecret = try await workers.run {
      // A process that was unlocking may have mended the keybag meanwhile.
      try directory.destroyKeybag()
      try directory.removeData()
      let destroyedSecret = try directory.destroyCells(inUse: cells, configuration: configuration)
      try directory.endWipe()
      return destroyedSecret
    }
    if borrows {
      configuration.onNotice(
        Notice(
          .tpmTrouble,
          "The vault had no secret of its own in the TPM, so old copies of it may still open beside that chip."
        ))
    }
    return Wipe(
      closedProcesses: closed, unreachedProcesses: unreached,
      destroyedTPMSecret: destroyedSecret && !borrows)
  }

  /// Destroys this vault, as `wipe(at:)` does, and closes it.
  @discardableResult
  public func wipe() async throws -> Wipe {
    maintenance.stop()
    let outcome = await Task { try await Self.wipe(directory, configuration: configuration) }.result
    // This process may have no socket to be told on.
    await awaitCallback { finish in lifecycle.requestClose(because: .vaultWiped) { finish(()) } }
    return try outcome.get()
  }
}

extension VaultDirectory {
  fileprivate func destroyKeybag() throws {
    for entry in try ownEntries() where entry.name.hasPrefix("keybag") { try entry.destroy() }
    try handle.sync()
  }

  fileprivate func removeData() throws {
    for entry in try ownEntries()
    where entry.name != wipeMarker.name && !entry.name.hasPrefix(OwnedCell.prefix) {
      try entry.remove()
    }
  }

  /// Destroys each that it can reach, and returns whether there was one. `inUse` is nil if the keybag is gone.
  fileprivate func destroyCells(inUse: Set<TPMCell>?, configuration: Vault.Configuration) throws
    -> Bool
  {
    var destroyedSecret = false
    var left: [(path: String, reason: CofferError)] = []
    for owned in try OwnedCell.all(in: self) {
      do {
        if try owned.destroy(with: TPMAccess(configuration.tpm)) { destroyedSecret = true }
      } catch let error as CofferError
        where error.code == .tpmMismatch && inUse?.contains(where: owned.isOf) == false
      {
        try owned.forget()
        configuration.onNotice(
          Notice(
            .tpmTrouble,
            "An earlier secret of the vault was in another TPM, or in this one before it was cleared. Copies from then still open beside any chip that has it."
          ))
      } catch let error as CofferError where error.isFromTPM {
        left.append((owned.path, error))
      }
    }
    guard let reason = left.first?.reason else { return destroyedSecret }
    // There is room for it now.
    _ = try? wipeMarker.open(.updateOrCreate)
    throw CofferError(
      reason.code,
      "The vault's files are gone, but \(counted(left.count, "secret")) of it could not be destroyed in the TPM. \(reason.message)",
      hint:
        "Wipe it again beside that chip. If it was cleared or is gone for good, remove \(left.map(\.path).joined(separator: " and ")) first."
    )
  }

  fileprivate func endWipe() throws {
    try handle.sync()
    try wipeMarker.remove()
    try handle.sync()
  }
}
