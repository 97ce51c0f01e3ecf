/// A vault's files at one moment, with every key, to be checked while other processes go on.
///
/// One thread has it at a time: the one that makes it, and then the one that verifies it.
final class PinnedVault: @unchecked Sendable {
  private let directory: VaultDirectory
  private let vaultID: [UInt8]
  private let settings: Vault.Configuration
  private let keys: KeySet
  private let pin: Pin
  private var catalog: Catalog?
  private var underZeroKey: Set<Compartment> = []
  private var found: Verification = Verification()

  /// `vault` has the lease, and nothing else is running on it.
  init(_ vault: Vault, passphrase: Passphrase?) throws {
    let store = vault.store
    directory = store.directory
    vaultID = store.layout.vaultID
    settings = vault.configuration
    keys = try store.audit.notingFailure { try vault.keyring.withAllKeys(passphrase) { $0 } }
    try Pin.waitForReads(in: directory, upTo: settings.leaseTimeout)
    pin = try Pin(directory)
    store.closeIdleConnections()
    for file in try files() {
      let name = file.compartment.fileName
      // Whatever keeps the file from being read at all is for the check of its pages to name.
      guard (try? file.underZeroKey.encrypted.fitsKey()) != true else {
        try found.attempt("zero-key", in: name, file.requireNoZeroKey)
        underZeroKey.insert(file.compartment)
        continue
      }
      try found.attempt("pages", in: name, file.emptyLog)
    }
    let main = try file(.main)
    let vaultID = vaultID
    let keys = keys
    catalog = try found.attempt("catalog", in: Compartment.main.fileName) {
      try main.readCatalog().verified(vaultID: vaultID, key: keys.catalogVerifyingKey).catalog
    }
    try checkAuditLog(store.audit)
  }

  func verify(progress: @escaping (WorkProgress) throws -> Void) throws -> Verification {
    defer { pin.release() }
    var sound: [CompartmentFile] = []
    for compartment in try catalog?.compartments ?? files().map(\.compartment)
    where !underZeroKey.contains(compartment) {
      let file = try file(compartment)
      let name = compartment.fileName
      let pages = try found.attempt("pages", in: name) {
        guard let opened = try file.entry.openIfPresent() else {
          throw CofferError.damaged(compartment, "is missing")
        }
        let scan = try PageScan(opened, named: name, key: file.key)
        try scan.run {
          try progress(WorkProgress("Checking the pages of \(name)", $0, of: scan.size, .bytes))
        }
        return scan.size / PageAuthenticator.pageSize
      }
      found.pageCount += pages ?? 0
      if pages != nil { sound.append(file) }
    }
    guard let catalog, sound.first?.compartment == .main else { return found }
    for file in try files() where !catalog.compartments.contains(file.compartment) {
      try found.attempt("catalog", in: Compartment.main.fileName) {
        guard let connection = try? file.encrypted.open(.immutable),
          (try? file.generation(on: connection, as: "main")) ?? 0 > 0
        else { return }
        throw CofferError.catalogIsOld
      }
    }
    try ContentsCheck(catalog, files: sound, settings: settings, progress: progress).run(
      into: &found)
    return found
  }

  private func checkAuditLog(_ log: AuditLog) throws {
    let name = VaultDirectory.auditName
    let limit = settings.auditLimit
    let seed = keys.auditSeed
    let scratch = directory.newScratchFile()
    // With the seed, a log that cannot be read would be started again.
    log.open(with: keys, mayRestart: false)
    try found.attempt("audit", in: name) {
      try log.snapshot(at: scratch).run { _ in }
      _ = try log.reading { file in try seed.map { try file.verify(seed: $0, limit: limit) } }
    }
  }

  private func file(_ compartment: Compartment) throws -> CompartmentFile {
    guard let key = keys.key(for: compartment) else { throw CofferError.locked(compartment) }
    return CompartmentFile(
      compartment: compartment, directory: directory, vaultID: vaultID, key: key)
  }

  private func files() throws -> [CompartmentFile] {
    try Compartment.all.map(file).filter { try $0.exists() }
  }
}
