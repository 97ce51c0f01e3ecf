/// The steps from a path to an open vault.
struct OpenedVault {
  private static let hasTriedLockingMemory: Monitor<Bool> = Monitor(false)

  /// Nil if the socket could not be made.
  private(set) var server: ControlServer?
  let keyring: Keyring
  let store: Store
  private(set) var machine: LockMachine

  init(opening directory: VaultDirectory, configuration: Vault.Configuration) throws {
    let settings = configuration.keyringSettings
    _ = Keyring.ahead(of: directory, settings: settings)
    let lease = try Self.leaseFile(of: directory, configuration: configuration)
    try lease.take(by: Deadline(after: configuration.leaseTimeout))
    try lease.requireInPlace()
    try self.init(
      directory, lease: lease, keys: nil, configuration: configuration, settings: settings)
  }

  /// Replaces every key, and then opens with the new ones. `check` can end a wait by throwing.
  init(
    rotating directory: VaultDirectory, passphrase: Passphrase?, trustedZeroKeyFiles: [String],
    configuration: Vault.Configuration, check: () throws -> Void,
    progress: @escaping (WorkProgress) throws -> Void
  ) throws {
    try passphrase?.requirePerson()
    let settings = configuration.keyringSettings
    let ahead = Keyring.ahead(of: directory, settings: settings)
    let passphrase = passphrase.map { ahead?.deriving($0) ?? $0 }
    let lease = try Self.leaseFile(of: directory, configuration: configuration)
    try Pin.takeLeaseBetweenReads(
      in: directory, waitingUpTo: configuration.leaseTimeout, check: check,
      take: { try lease.take(by: Deadline(after: configuration.leaseTimeout), check: check) },
      release: lease.release)
    try lease.requireInPlace()
    let pin = try Pin(directory)
    let keyring = try Keyring(directory, settings: settings)
    _ = try IntentRecord(recovering: directory)
    var keys: KeySet?
    try keyring.change(with: passphrase) { keybag, unlocked, save in
      // With the recovery key, the passphrase's slot could not be written.
      keys = try Rotation(
        directory: directory, auditLimit: configuration.auditLimit,
        trustedZeroKeyFiles: trustedZeroKeyFiles, progress: progress
      )
      .run(
        keybag, unlocked.keys, passphrase: keybag.canRewrap(after: unlocked) ? passphrase : nil,
        save: save
      ) { main, new in
        try main.run("PRAGMA synchronous = FULL")
        try ErasureLog(sqlite: main).addCopies(
          from: unlocked.keys.requireKey(for: .ordinary), under: new.requireKey(for: .ordinary))
      }
    }
    pin.release()
    try self.init(
      directory, lease: lease, keys: keys, configuration: configuration, settings: settings)
  }

  private static func leaseFile(of directory: VaultDirectory, configuration: Vault.Configuration)
    throws -> LeaseFile
  {
    try validate(configuration)
    try directory.requireWritable()
    return try LeaseFile(directory)
  }

  /// The keybag is written last: until then there is no vault, and nothing to lose.
  init(
    creating path: String, passphrase: Passphrase?, cost: KDFCost,
    configuration: Vault.Configuration
  ) throws {
    try Self.validate(configuration)
    try passphrase?.checkStrength()
    let (directory, lease) = try VaultDirectory.beginCreation(
      at: path, leaseWait: configuration.leaseTimeout)
    let vaultID = Keybag.newVaultID()
    let device = try DeviceKeyLocator(
      vaultPath: directory.path, vaultID: vaultID, settings: configuration.deviceKeySettings
    )
    .obtain()
    let (keybag, keys) = try Keybag.create(
      vaultID: vaultID, passphrase: passphrase, cost: cost, device: device)
    try Self.createCompartments(
      in: directory, vaultID: vaultID, keys: keys, hasPassphrase: passphrase != nil)
    let created = AuditEntry(
      .created, at: configuration.now(), by: configuration.auditSettings.agent(in: directory.handle)
    )
    try AuditFile.create(at: directory.audit, keys: keys, first: created)
    try directory.keybag.save(keybag)

    var configuration = configuration
    configuration.allowsTestKDFCost = true
    try self.init(
      directory, lease: lease, keys: keys, configuration: configuration,
      settings: configuration.keyringSettings)
    store.audit.tellListener(created)
    guard passphrase == nil else { return }
    configuration.onNotice(
      Notice(
        .noPassphrase,
        "This vault has no passphrase. Whoever has the device key, \(device.path), can read it, "
          + "and losing that file loses everything, unless you make a recovery key: \(either(swift: "`makeRecoveryKey`", command: "`coffer recovery-key`"))."
      ))
  }

  private init(
    _ directory: VaultDirectory, lease file: LeaseFile, keys allKeys: KeySet?,
    configuration: Vault.Configuration, settings: Keyring.Settings
  ) throws {
    let lease = Lease(
      file, timeout: configuration.handOverTimeout,
      leavesWhenIdle: configuration.leavesLeaseWhenIdle)
    keyring = try Keyring(directory, settings: settings)
    try directory.endCreation()
    let keybag = keyring.keybag
    try directory.tidyAfterOthers()
    var deviceKeys: KeySet?
    var withoutKeys = CofferError(
      .locked, "The vault is locked, and no device key of it is here, so nothing is open.",
      hint: "Unlock it with the passphrase.")
    do {
      deviceKeys = try keyring.device()?.opens
    } catch let error as CofferError where error.isFromTPM {
      // The recovery key must still get in.
      withoutKeys = error
    }
    guard keybag.hasPassphrase || keybag.hasRecoveryKey || deviceKeys != nil else {
      throw Keyring.deviceKeyIsLost
    }
    store = try Store(
      directory, vaultID: keybag.vaultID, unusable: withoutKeys, lease: lease,
      audit: AuditLog(at: directory.audit, lease: lease, settings: configuration.auditSettings),
      settings: configuration.engineSettings)
    machine = LockMachine(hasDeviceKey: false)
    do {
      server = try ControlServer(directory)
    } catch {
      // A full disk must not keep anyone from reading.
      configuration.onNotice(
        Notice(
          .noControlSocket,
          "No other process can use or lock the vault until this one closes it. \(error)"))
    }
    guard let keys = allKeys ?? deviceKeys else { return }
    store.audit.open(with: keys)
    if !keybag.hasPassphrase, allKeys == nil, configuration.passphraseProvider != nil {
      configuration.onNotice(Notice(.noPassphrase, CofferError.vaultHasNoPassphrase.description))
    }

    do {
      for fault in try store.open(with: keys) {
        configuration.onNotice(Notice(.compartmentUnusable, fault.description))
      }
    } catch let error as CofferError where error.code == .damaged && allKeys == nil {
      // Every use throws this, but the keys can still be exported.
      store.refuseTransactions(because: error)
      return
    }
    machine = LockMachine(hasDeviceKey: true)
    if allKeys != nil || !keybag.hasPassphrase { machine = machine.after(.unlock) }
    if !keybag.hasPassphrase { try keyring.withAllKeys(nil) { _ in } }
  }

  private static func createCompartments(
    in directory: VaultDirectory, vaultID: [UInt8], keys: KeySet, hasPassphrase: Bool
  ) throws {
    var catalog = Catalog(compartments: Catalog.firstCompartments(hasPassphrase: hasPassphrase))
    for compartment in catalog.compartments {
      guard let key = keys.key(for: compartment), let signingKey = keys.catalogSigningKey else {
        throw CofferError.schemaNeedsUnlock
      }
      try CompartmentFile(
        compartment: compartment, directory: directory, vaultID: vaultID, key: key
      ).create {
        try FeatureHooks.standard.createTables(compartment, $0)
        if compartment == .main {
          catalog.schemaDigests[compartment.fileName] = try CompartmentFile.schemaDigest(
            on: $0, of: .main)
        }
        // Each is the main database of the connection that makes it.
        try CompartmentFile.store(
          SignedCatalog(catalog, vaultID: vaultID, signingKey: signingKey),
          generation: catalog.generation,
          on: $0, in: .main)
      }
    }
  }

  static func validate(_ configuration: Vault.Configuration) throws {
    try requireWipingAllocator()
    if !hasTriedLockingMemory.update({ exchange(&$0, with: true) }), !SecretBytes.canBeLocked {
      configuration.onNotice(
        Notice(
          .memoryNotLocked,
          "This process cannot lock memory, so its keys could be swapped out. Raise LimitMEMLOCK= or `ulimit -l`, or turn swap off."
        ))
    }
    for collation in configuration.collations
    where SQLCollation.builtIn.contains(Name(collation.name)) {
      throw CofferError(
        .misuse, "The collation \(collation.name) is built in, and cannot be replaced.")
    }
    // Coffer's own SQL depends on the built-in functions.
    for function in configuration.functions
    where !["lower", "upper", "like"].contains(function.name.folded) {
      let isBuiltIn =
        try Connection.inMemory().value(
          Bool.self, "SELECT 1 FROM pragma_function_list WHERE name = lower(?)",
          [.text(function.name)]) ?? false
      guard isBuiltIn || Name(function.name).hasPrefix(Name.reservedPrefix) else { continue }
      throw CofferError(
        .misuse, "The function \(function.name) is built in, and cannot be replaced.")
    }
  }

  private static func requireWipingAllocator() throws {
    guard !Connection.wipesFreedMemory else { return }
    throw CofferError(
      .misuse, "SQLite was started before Coffer was loaded, so it would not wipe freed memory.",
      hint: "Link Coffer into the executable, rather than loading it later.")
  }
}
