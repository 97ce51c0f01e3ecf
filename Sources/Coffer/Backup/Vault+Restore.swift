import FoundationEssentials

extension Vault {
  /// Makes a vault from a backup, in a new or empty directory. If the stream is cut or altered, this
  /// throws `damaged` and leaves nothing behind.
  ///
  /// - Parameters:
  ///   - source: A file, a pipe, or `-` for standard input.
  ///   - path: The directory.
  ///   - configuration: For the device key, which restores a vault that has no passphrase.
  ///   - progress: Told how far it is.
  ///   - passphrase: Gives the passphrase that the vault had then, or the recovery key. It is not
  ///     asked if the device key will do.
  @discardableResult
  public static func restore(
    from source: String, to path: String, configuration: Configuration = Configuration(),
    progress: WorkProgress.Handler? = nil,
    passphrase: @escaping @Sendable () throws -> Passphrase
  ) async throws -> BackupSummary {
    try await WorkerPool().runCancellable { check in
      let path = try VaultDirectory.resolve(path)
      try VaultDirectory.requireRoom(at: path)
      let input = source == "-" ? try File.standardInput() : try File(source, .read)
      let header = try locating(input.path) { try BackupStream.Header(reading: input.readNext) }
      let keys = try wipingStack {
        try unlock(
          header.keybag, for: path, configuration: configuration, passphrase: passphrase)
      }
      guard let secret = keys.catalogSigningKey else { throw BackupStream.damaged }
      let stream = try BackupStream.Reader(header, secret: secret, read: input.readNext)
      let manifest = try manifest(in: stream.next())
      let summary = BackupSummary(manifest)
      try VaultDirectory.filling(at: path, leaseWait: configuration.leaseTimeout) { directory in
        var done = 0
        for entry in manifest.files {
          let file = try directory.handle[entry.name].open(.create)
          for offset in stride(from: 0, to: entry.size, by: PageScan.stretch) {
            let bytes = try stream.next()
            guard bytes.count == min(PageScan.stretch, entry.size - offset) else {
              throw BackupStream.damaged
            }
            try bytes.withUnsafeBytes(file.append)
            done += bytes.count
            try check()
            progress?(WorkProgress("Restoring", done, of: summary.size, .bytes))
          }
          try file.sync()
        }
        _ = try stream.next(isLast: true)
        for compartment in Compartment.all
        where manifest.uncleared?.contains(compartment.fileName) == true {
          _ = try ScrubMarker(for: compartment, in: directory)
        }
        try directory.handle.sync()
        try directory.keybag.save(header.keybag)
      }
      return summary
    }
  }

  /// As `restore(from:to:configuration:progress:passphrase:)`, with the passphrase at hand.
  @discardableResult
  public static func restore(
    from source: String, to path: String, passphrase: Passphrase,
    configuration: Configuration = Configuration()
  ) async throws -> BackupSummary {
    try await restore(from: source, to: path, configuration: configuration) { passphrase }
  }

  private static func unlock(
    _ keybag: Keybag, for path: String, configuration: Configuration,
    passphrase: () throws -> Passphrase
  ) throws -> KeySet {
    if !keybag.hasPassphrase {
      for device in try DeviceKeyLocator(
        vaultPath: path, keybag: keybag, settings: configuration.deviceKeySettings
      )
      .existing() {
        if let keys = try keybag.keys(for: device) { return keys }
      }
      guard keybag.hasRecoveryKey else { throw Keyring.deviceKeyIsLost }
    }
    let secret = try passphrase()
    return try (RecoveryKey(secret).map(keybag.unlock(with:)) ?? keybag.unlock(with: secret)).keys
  }

  /// Whoever made the backup chose the names in it, so only a vault's own are taken.
  private static func manifest(in bytes: [UInt8]) throws -> BackupStream.Manifest {
    let names = Compartment.all.map(\.fileName) + [VaultDirectory.auditName]
    guard
      let manifest = try? JSONDecoder.stored.decode(BackupStream.Manifest.self, from: Data(bytes)),
      manifest.files.allSatisfy({ names.contains($0.name) && (0...1 << 50).contains($0.size) })
    else { throw CofferError.newerFormat("The backup") }
    return manifest
  }
}

extension VaultDirectory {
  /// Lets `fill` make a vault at `path`. If that throws, the place is as it was.
  fileprivate static func filling(
    at path: String, leaseWait: Duration, _ fill: (VaultDirectory) throws -> Void
  ) throws {
    let absent = try sequence(first: path, next: FileSystem.parent).prefix {
      try FileSystem.kind(of: $0) == nil
    }
    let (directory, lease) = try beginCreation(at: path, leaseWait: leaseWait)
    defer { lease.release() }
    do {
      try fill(directory)
      try directory.endCreation()
    } catch {
      // The first error is the one to tell. The next attempt clears what this leaves.
      try? directory.abandonCreation()
      for made in absent { FileSystem.removeIfEmpty(directory: made) }
      throw error
    }
  }
}
