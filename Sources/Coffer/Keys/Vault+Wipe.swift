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
    let workers = WorkerPool()
    let directory = try await workers.run {
      let directory = try VaultDirectory(path)
      if try FileSystem.kind(of: directory.wipeMarker) == nil { try directory.requireVault() }
      // On a full disk there is no marker, and the keys must go all the same.
      if (try? File(directory.wipeMarker, .updateOrCreate)) != nil {
        try? FileSystem.syncDirectory(directory.path)
      }
      try directory.destroyKeybag()
      return directory
    }
    var (closed, unreached) = ([VaultProcess](), [VaultProcess]())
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
    upkeep.stop()
    let wipe = try await Self.wipe(at: path)
    // This process may have no socket to be told on.
    await withCheckedContinuation { done in
      lifecycle.requestClose(because: .vaultWiped) { done.resume() }
    }
    return wipe
  }
}

extension VaultDirectory {
  fileprivate func destroyKeybag() throws {
    for name in try FileSystem.list(path) where Self.isOwn(name) && name.hasPrefix("keybag") {
      try FileSystem.destroy("\(path)/\(name)")
    }
    try FileSystem.syncDirectory(path)
  }

  fileprivate func removeFiles() throws {
    for file in try FileSystem.list(path).filter(Self.isOwn).map({ "\(path)/\($0)" })
    where file != wipeMarker {
      try FileSystem.remove(file)
    }
    try FileSystem.syncDirectory(path)
    try FileSystem.remove(wipeMarker)
    try FileSystem.syncDirectory(path)
  }
}
