import FoundationEssentials

/// What a backup holds.
public struct BackupSummary: Sendable {
  /// The moment that it shows.
  public let time: Date
  /// The size of the vault's files in it, in bytes.
  public let size: Int
  /// The tables whose rows it leaves out, by their `backup exclude`.
  public let leftOutTables: [String]
  /// How many this-device-only keychain items it leaves out.
  public let leftOutKeychainItems: Int

  init(_ manifest: BackupStream.Manifest) {
    time = manifest.made
    size = manifest.files.reduce(0) { $0 &+ $1.size }
    leftOutTables = manifest.leftOutTables
    leftOutKeychainItems = manifest.leftOutKeychainItems
  }
}

extension Vault {
  /// Writes the whole vault, as it is at one moment, as one encrypted and authenticated stream.
  ///
  /// The vault must be unlocked. It waits for the reads that are running, and others wait for it only for a moment. Each page is checked
  /// on the way, so damage makes this throw. The passphrase of this moment, or the recovery key, restores it.
  ///
  /// - Parameters:
  ///   - path: A file, which appears only once it is whole; a pipe; or `-` for standard output.
  ///   - replacing: Whether to replace a file that exists.
  ///   - progress: Told how far it is.
  @discardableResult
  public func backUp(
    to path: String, replacing: Bool = false, progress: WorkProgress.Handler? = nil
  ) async throws -> BackupSummary {
    let output = try await scheduler.workers.run { [store] in
      try store.directory.requireOutside(path)
      return try OutputFile(path, replacing: replacing)
    }
    defer { output.discard() }
    // Before it waits for any read.
    try Backup.requireUnlocked(store.layout)
    await scheduler.resumeScrubbing()
    let job = try await scheduler.withEmptyLogs { [store, keyring] in
      try Backup(in: $0, store: store, keybag: keyring.undisputedKeybag(), to: output)
    }
    return try await scheduler.workers.runCancellable { check in
      try job.write {
        try check()
        progress?($0)
      }
    }
  }
}

/// A vault's files, pinned at one moment.
///
/// One thread has it at a time: the one that makes it, and then the one that writes it.
private final class Backup: @unchecked Sendable {
  private let store: Store
  private let output: OutputFile
  private var pin: Pin?
  private let stream: BackupStream.Writer
  private let time: Date
  private var parts: [(scan: PageScan, copy: BackupCopy?, name: String)] = []
  private let exclusions: BackupExclusions
  private let uncleared: [Compartment]

  static func requireUnlocked(_ layout: Layout) throws {
    _ = try layout.schema.get()
    guard layout.isUnlocked else {
      throw CofferError(
        .locked, "A backup needs the vault unlocked.", hint: "Unlock the vault first.")
    }
  }

  /// `transaction` has the writer's turn and has found the logs empty, so the files have every commit.
  init(in transaction: Transaction, store: Store, keybag: Keybag, to output: OutputFile) throws {
    self.store = store
    self.output = output
    time = store.settings.now()
    let catalog = try transaction.withConnection { connection in
      try Self.requireUnlocked(connection.layout)
      for compartment in connection.schema.catalog.compartments {
        try connection.requireAttached(compartment)
      }
      return connection.schema.catalog
    }
    let directory = store.directory
    pin = try Pin(directory)
    uncleared = try ScrubMarker.compartments(in: directory)
    exclusions = try transaction.withConnection { connection in
      try Vault.storedFeatures.reduce(into: BackupExclusions()) {
        $0.add(try $1.backupExclusions(on: connection))
      }
    }
    let stream = try store.withStableLayout { layout in
      try layout.withSigningKey {
        try BackupStream.Writer(BackupStream.Header(keybag), secret: $0, emit: output.write)
      }
    }
    guard let stream else { throw CofferError(.locked, "The vault locked as the backup began.") }
    self.stream = stream
    for compartment in catalog.compartments.sorted() {
      let copy = BackupCopy(compartment: compartment, exclusions: exclusions)
      parts.append(
        (
          try scan(directory.database(compartment).open(.read), of: compartment),
          exclusions.affects(compartment) ? copy : nil, compartment.fileName
        ))
    }
  }

  /// Outside the writer's turn, since it takes longer as the log grows.
  private func addAuditLog() throws {
    try store.lease.withClaim { try store.audit.record(.backup) }
    do {
      let log = try store.audit.snapshot(at: store.directory.newScratchFile())
      try log.run { _ in }
      parts.append((log, nil, VaultDirectory.auditName))
    } catch let error as CofferError where error.code == .damaged {
      store.settings.onNotice(
        Notice(.auditTrouble, "The audit log is damaged, and was left out of the backup."))
    }
  }

  func write(progress: (WorkProgress) throws -> Void) throws -> BackupSummary {
    defer {
      parts = []
      pin = nil
    }
    try addAuditLog()
    for (index, part) in parts.enumerated() {
      guard let copy = part.copy else { continue }
      let file = try copy.make(of: part.scan, in: store) {
        try progress(WorkProgress("Preparing \(part.name)", $0, of: part.scan.size, .bytes))
      }
      parts[index].scan = try scan(file, of: copy.compartment)
    }
    let manifest = BackupStream.Manifest(
      made: time,
      files: parts.map { BackupStream.Manifest.Entry(name: $0.name, size: $0.scan.size) },
      leftOutTables: exclusions.tables.map(\.name.description),
      leftOutKeychainItems: exclusions.keychainItemCount,
      uncleared: uncleared.isEmpty ? nil : uncleared.map(\.fileName))
    let summary = BackupSummary(manifest)
    try stream.write(Array(JSONEncoder.stored.encode(manifest)))
    var done = 0
    for part in parts {
      try part.scan.run(
        progress: { try progress(WorkProgress("Backing up", done + $0, of: summary.size, .bytes)) },
        take: { try self.stream.write($0) })
      done += part.scan.size
    }
    try stream.write([], isLast: true)
    try output.finish()
    return summary
  }

  private func scan(_ file: File, of compartment: Compartment) throws -> PageScan {
    try store.lending(keyOf: compartment) { key, _ in
      try PageScan(file, named: compartment.fileName, key: key)
    }
  }
}
