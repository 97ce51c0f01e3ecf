import FoundationEssentials

/// Work on a vault's files as they were at one moment, beside the processes that have it open. It opens no vault, has the
/// lease only for moments, and pins the files for as long as it runs.
///
/// One thread has it.
final class VaultJob {
  typealias Progress = (WorkProgress) throws -> Void

  /// What opens the keybag.
  enum Secret {
    case deviceKey
    /// Or the recovery key, or an unattended slot. Nil will do in a vault that has no passphrase.
    case passphrase(Passphrase?)
  }

  let directory: VaultDirectory
  let configuration: Vault.Configuration
  /// Throws once the job's task is cancelled.
  let progress: Progress
  /// False on a read-only file system, and for a job that leaves the vault alone.
  let mayWrite: Bool
  let keys: KeySet
  let keyring: Keyring
  /// The copies of the keybag that are damaged, altered or missing, and were not mended.
  let badKeybags: [String]
  let time: Date
  private(set) var image: VaultImage
  private let lease: JobLease
  private let pin: Pin?

  /// Whether it has the lease to its end, since not even an empty file could be made for a pin.
  var keepsLease: Bool { pin == nil }

  /// Runs `body` off the cooperative pool.
  static func run<T: Sendable>(
    on directory: VaultDirectory, with secret: Secret, configuration: Vault.Configuration,
    leavingItAlone: Bool = false, progress: WorkProgress.Handler?,
    _ body: @escaping @Sendable (VaultJob) throws -> T
  ) async throws -> T {
    try await WorkerPool().runCancellable { check in
      try wipingStack {
        let job = try VaultJob(
          directory, secret: secret, configuration: configuration,
          mayWrite: !leavingItAlone && !directory.handle.isReadOnly, check: check
        ) {
          try check()
          progress?($0)
        }
        defer {
          job.pin?.release()
          job.lease.end()
        }
        return try body(job)
      }
    }
  }

  private init(
    _ directory: VaultDirectory, secret: Secret, configuration: Vault.Configuration, mayWrite: Bool,
    check: @escaping () throws -> Void, progress: @escaping Progress
  ) throws {
    try OpenedVault.validate(configuration)
    self.directory = directory
    self.configuration = configuration
    self.progress = progress
    self.mayWrite = mayWrite
    let lease = try JobLease(
      directory, mayWrite: mayWrite, configuration: configuration, check: check)
    self.lease = lease

    // What takes long is done ahead, so that nobody waits for it. It is done again if it proves out of date.
    let settings = configuration.forMaintenance.keyringSettings
    let ahead = Keyring.ahead(of: directory, settings: settings)
    var secret = secret
    if case .passphrase(let passphrase?) = secret, let ahead {
      secret = .passphrase(ahead.deriving(passphrase))
    }
    var preview: VaultImage?
    try Pin.takeLeaseBetweenReads(
      in: directory, waitingUpTo: configuration.leaseTimeout, check: check,
      take: {
        preview = ahead.flatMap { try? VaultImage(of: directory, keybag: $0.keybag) }
        try lease.take()
      }, release: lease.release)
    defer { lease.release() }
    if mayWrite { try directory.removeScratchFiles() }
    keyring = try Keyring(directory, settings: settings, mayWrite: mayWrite)
    keys = try Self.keys(in: keyring, for: secret, lease: lease)
    badKeybags = directory.keybag.names(differingFrom: keyring.keybag)
    pin = try lease.pin()
    time = configuration.now()
    image = try VaultImage(of: directory, keybag: keyring.keybag, continuing: preview)
  }

  private static func keys(in keyring: Keyring, for secret: Secret, lease: JobLease) throws
    -> KeySet
  {
    guard case .passphrase(let passphrase) = secret else {
      guard let keys = try keyring.device()?.opens else { throw CofferError.needsDeviceKey }
      return keys
    }
    do {
      return try keyring.withKeys(passphrase) { $0 }
    } catch let error as CofferError where error.code == .wrongPassphrase {
      // Otherwise the next unlock notes the throttle's count.
      if lease.mayWrite, let keys = try? keyring.device()?.opens {
        lease.record(.failedUnlock, with: keys)
      }
      throw error
    }
  }

  /// The catalog that the main file has.
  func catalog() throws -> Catalog { try image.catalog(with: keys) }

  /// Runs `body` while no other process has the vault's files open, but for pinned reads. `check` can end the wait by throwing.
  func withLease<T>(check: () throws -> Void = {}, _ body: () throws -> T) throws -> T {
    try lease.take(while: check)
    defer { lease.release() }
    return try body()
  }

  /// Brings the image up to this moment. Needs the lease.
  func refreshImage() throws {
    image = try VaultImage(of: directory, keybag: image.keybag, continuing: image)
  }

  /// Adds to the audit log, or gives a notice: a rescue must not depend on the log.
  func record(_ event: AuditEntry.Event, table: String? = nil, note: String? = nil) throws {
    try withLease { lease.record(event, table: table, note: note, with: keys) }
  }

  /// Adds the audit log to the image, as it is now.
  func readAuditLog() throws {
    // So that it comes from memory while others wait.
    _ = try? FileImage(directory.audit)?.copy(progress: { _ in }, to: { _ in })
    try withLease { try image.readAuditLog(of: directory) }
  }
}

extension VaultImage {
  /// The one that the main file has.
  func catalog(with keys: KeySet) throws -> Catalog {
    try contents(of: .main, key: keys.requireKey(for: .main)).readCatalog()
      .verified(vaultID: keybag.vaultID, key: keys.catalogVerifyingKey).catalog
  }
}

extension CofferError {
  static let needsDeviceKey: CofferError = CofferError(
    .locked, "Without the passphrase this needs a device key of the vault, and none is here.",
    hint:
      "Name it \(either(swift: "in `configuration.deviceKeyPath`", command: "with --device-key")), or give the passphrase."
  )
}
