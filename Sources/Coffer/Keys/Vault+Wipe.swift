/// What a wipe did.
public struct Wipe: Sendable {
  /// The processes that had the vault open, and have wiped their keys.
  public let closedProcesses: [VaultProcess]
  /// Those that did not answer. They may have keys in memory until they wake or end.
  public let unreachedProcesses: [VaultProcess]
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
    try await wipe(VaultDirectory.opening(path, evenIfBeingWiped: true))
  }

  private static func wipe(_ directory: VaultDirectory) async throws -> Wipe {
    let workers = WorkerPool()
    try await workers.run {
      // On a full disk there is no marker, and the keys must go all the same.
      if (try? directory.wipeMarker.open(.updateOrCreate)) != nil { try? directory.handle.sync() }
      try directory.destroyKeybag()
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
    try await workers.run {
      // A process that was unlocking may have mended the keybag meanwhile.
      try directory.destroyKeybag()
      try directory.removeFiles()
    }
    return Wipe(closedProcesses: closed, unreachedProcesses: unreached)
  }

  /// Destroys this vault, as `wipe(at:)` does, and closes it.
  @discardableResult
  public func wipe() async throws -> Wipe {
    maintenance.stop()
    let wipe = try await Self.wipe(directory)
    // This process may have no socket to be told on.
    await withCheckedContinuation { done in
      lifecycle.requestClose(because: .vaultWiped) { done.resume() }
    }
    return wipe
  }
}

extension VaultDirectory {
  fileprivate func destroyKeybag() throws {
    for entry in try ownEntries() where entry.name.hasPrefix("keybag") { try entry.destroy() }
    try handle.sync()
  }

  fileprivate func removeFiles() throws {
    for entry in try ownEntries() where entry.name != wipeMarker.name { try entry.remove() }
    try handle.sync()
    try wipeMarker.remove()
    try handle.sync()
  }
}
