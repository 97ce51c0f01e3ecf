/// Keeps every process from checkpointing, so that a vault's database files stay as they are while
/// commits go on into their logs. The kernel frees it when its holder dies.
///
/// It is taken and tested only with the lease, so no checkpoint is under way as it is taken.
final class Pin: Sendable {
  private let file: File

  /// Nil if another holder has it.
  init?(_ directory: VaultDirectory) throws {
    file = try directory.pin.open(.updateOrCreate)
    guard try file.tryLock() else { return nil }
  }

  deinit { release() }

  func release() { file.unlock() }

  static let taken: CofferError = CofferError(
    .busy, "A backup or a verification of the vault is running.",
    hint: "Try again when it has finished.")

  /// In doubt it says yes: a checkpoint can always wait.
  static func isTaken(in directory: VaultDirectory) -> Bool {
    do {
      guard let file = try directory.pin.openIfPresent() else { return false }
      defer { file.unlock() }
      return try !file.tryLock(shared: true)
    } catch {
      return true
    }
  }
}

/// Only the writer checkpoints: one that races a commit can lose it, before SQLite 3.51.3.
extension VaultConnection {
  func marks(of compartments: [Compartment]) throws -> IntentRecord.Marks {
    try Dictionary(
      uniqueKeysWithValues: compartments.map { compartment in
        let (salt, frames) = try sqlite.logMark(of: compartment.schemaName)
        return (compartment, LogMark(salt: salt, frames: frames))
      })
  }

  /// Call between transactions. After a failure, the next commit tries again.
  func checkpointLongLogs(
    of compartments: [Compartment], over limit: UInt32, ifSynced isSynced: () -> Bool
  ) throws {
    for compartment in compartments
    where try sqlite.logMark(of: compartment.schemaName).frames >= limit {
      if Pin.isTaken(in: layout.directory) || !isSynced() { return }
      try sqlite.checkpoint(compartment.schemaName, truncating: false)
    }
  }
}

extension Transaction {
  /// Moves the logs of `compartments` into their files, and empties them. This is a write that has
  /// done nothing yet. A read from before keeps a log alive: it gets a grace period, and is then
  /// ended for `reason`, or with none makes this throw. Returns false if the files are pinned.
  func emptyLogs(
    of compartments: Set<Compartment>, in store: Store, endingReads reason: CofferError?
  ) throws -> Bool {
    guard !Pin.isTaken(in: store.layout.directory) else { return false }
    try store.layout.directory.removeScratchFiles()
    try store.syncCommits()
    let deadline = Deadline(after: store.settings.gracePeriod)
    // Reads that begin before the pages are copied use the log too, so it may take two rounds.
    for _ in 0..<4 {
      let isEmpty = try withConnection { connection in
        try store.requireSound()
        store.endKeptSnapshots()
        return try connection.attached.filter(compartments.contains)
          .map { try connection.sqlite.checkpoint($0.schemaName, truncating: true) }.allSatisfy {
            $0 == 0
          }
      }
      if isEmpty { return true }
      let reads = store.state.read(\.connected).filter { $0 !== self }
      let limit = reason == nil ? deadline : Deadline(after: store.settings.gracePeriod)
      store.state.wait(
        until: { state in reads.allSatisfy { !state.running.contains($0) } },
        deadline: { limit })
      if let reason { Transaction.demand(.end(reason), of: reads) }
    }
    throw CofferError(
      .busy, "A long read keeps a write-ahead log in use.", hint: "Try again when it has ended.")
  }
}
