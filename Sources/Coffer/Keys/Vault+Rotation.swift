extension Vault {
  /// Gives the vault at `path` new keys for everything, and encrypts each file afresh.
  ///
  /// It goes file by file, needs room for a copy of the largest, and is safe to interrupt: each file
  /// is then under its old key or its new one, and a second run renews them all. Processes that have
  /// the vault open wait, and then go on with the successors of the keys that they had.
  ///
  /// `passphrase` stays the same, and is nil in a vault that has none. The recovery key goes on working.
  public static func rotateKeys(
    at path: String, passphrase: Passphrase?, configuration: Configuration = Configuration(),
    progress: WorkProgress.Handler? = nil
  ) async throws {
    try await rotateKeys(
      in: VaultDirectory.opening(path), passphrase: passphrase, configuration: configuration,
      progress: progress)
  }

  /// As `rotateKeys(at:passphrase:configuration:progress:)`, for a vault in which `verify` has found
  /// files under a key of zeros. Those named in `files` come under a proper key, with all that they hold.
  ///
  /// Anyone who could write to the directory could have forged such a file, so name only one that you trust.
  public static func rotateKeys(
    at path: String, passphrase: Passphrase?, trustingZeroKeyOf files: [String],
    configuration: Configuration = Configuration(), progress: WorkProgress.Handler? = nil
  ) async throws {
    try await rotateKeys(
      in: VaultDirectory.opening(path), passphrase: passphrase, trustingZeroKeyOf: files,
      configuration: configuration, progress: progress)
  }

  private static func rotateKeys(
    in directory: VaultDirectory, passphrase: Passphrase?, trustingZeroKeyOf trusted: [String] = [],
    configuration: Configuration,
    progress: WorkProgress.Handler?
  ) async throws {
    let vault = try await WorkerPool().runCancellable { check in
      let files = try OpenedVault(
        rotating: directory, passphrase: passphrase, trustedZeroKeyFiles: trusted,
        configuration: configuration, check: check
      ) {
        try check()
        progress?($0)
      }
      files.store.audit.recordOrNotify(
        .rotation,
        note: trusted.isEmpty
          ? nil : "trusted under a key of zeros: \(trusted.joined(separator: ", "))")
      return Vault(files, configuration: configuration)
    }
    // Only now, so that the new seeds are never under an old key.
    let outcome = await Task {
      try await vault.scheduler.runAfterMerging(.schemaChange(using: [])) { transaction in
        var catalog = try transaction.withConnection { connection in
          for feature in storedFeatures { try feature.renewKeys(on: connection) }
          return connection.schema.catalog
        }
        catalog.generation += 1
        try transaction.commit(with: catalog)
      }
    }.result
    await vault.close()
    try outcome.get()
  }

  /// As `rotateKeys(at:passphrase:configuration:progress:)`. This vault's own calls wait meanwhile.
  public func rotateKeys(with passphrase: Passphrase?, progress: WorkProgress.Handler? = nil)
    async throws
  {
    try await Self.rotateKeys(
      in: directoryToMaintain(), passphrase: passphrase,
      configuration: configuration.forMaintenance,
      progress: progress)
  }
}

extension Vault.Configuration {
  /// For a second vault on the same files, which does one job and nothing by itself.
  var forMaintenance: Self {
    var copy = self
    copy.purgeInterval = nil
    copy.installMarkerPath = nil
    copy.keychainSocketPath = nil
    copy.migrations = nil
    copy.allowsTestKDFCost = true
    copy.policy.highlySensitiveCloses = .onLock
    return copy
  }
}
