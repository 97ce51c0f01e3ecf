/// A job's turns with a vault's lease, also where nothing can be written.
final class JobLease {
  private let directory: VaultDirectory
  let mayWrite: Bool
  private let configuration: Vault.Configuration
  private let check: () throws -> Void
  private let file: LeaseFile?
  /// Set if the files cannot be pinned. Only the lease keeps them as they are then.
  private var isKept: Bool = false

  /// `check` can end a wait by throwing.
  init(
    _ directory: VaultDirectory, mayWrite: Bool, configuration: Vault.Configuration,
    check: @escaping () throws -> Void
  ) throws {
    self.directory = directory
    self.mayWrite = mayWrite
    self.configuration = configuration
    self.check = check
    file = mayWrite ? try LeaseFile(directory) : try LeaseFile(withoutWriting: directory)
  }

  func take(while isWanted: () throws -> Void = {}) throws {
    if !isKept {
      try file?.take(by: Deadline(after: configuration.leaseTimeout)) {
        try check()
        try isWanted()
      }
    }
    do {
      if let file { try file.requireInPlace() } else { try directory.requireNotWiped() }
    } catch {
      release()
      throw error
    }
  }

  func release() { if !isKept { file?.release() } }

  func end() { file?.release() }

  /// Needs the lease. Nil if there can be no pin: the lease is then kept to the end.
  func pin() throws -> Pin? {
    // An empty file is a lesser change than holding up a service throughout.
    let isShared =
      try !directory.handle.isReadOnly && directory.sockets().contains(where: directory.isLive)
    let pin: Pin?
    do {
      pin = mayWrite || isShared ? try Pin(directory) : try Pin(withoutWriting: directory)
    } catch let error as CofferError where error.code == .io {
      // A full disk must not keep anyone from a backup.
      pin = try Pin(withoutWriting: directory)
    }
    isKept = pin == nil
    return pin
  }

  /// Needs the lease. It gives a notice if the entry cannot be written.
  func record(
    _ event: AuditEntry.Event, table: String? = nil, note: String? = nil, with keys: KeySet
  ) {
    guard mayWrite, let file else {
      return configuration.onNotice(
        Notice(
          .auditTrouble,
          "Nothing is written to the vault, so its audit log does not show this \(event)."))
    }
    let log = AuditLog(
      at: directory.audit, lease: Lease(file, timeout: nil, leavesWhenIdle: false),
      settings: configuration.auditSettings)
    log.open(with: keys, mayRestart: false)
    log.recordOrNotify(event, table: table, note: note, slot: keys.slot)
    log.close()
  }
}
