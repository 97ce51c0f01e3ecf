/// A ledger of erasures, for a restore to repeat.
public struct ErasureLedger: Sendable {
  /// A file that `writeErasureLedger(to:replacing:)` wrote.
  public var path: String
  /// Gives the passphrase that the vault had when the ledger was written. It is needed only if both the keys and the passphrase
  /// have changed since the backup.
  public var passphrase: (@Sendable () throws -> Passphrase)?
  /// Whether to restore, with a notice, although an erasure cannot be repeated. Otherwise that throws `refused`.
  public var allowsUnrepeated: Bool = false

  /// The ledger at `path`.
  public init(path: String) { self.path = path }
}

extension Vault {
  /// Writes an encrypted ledger of who was erased and when, and of nothing else. It works in any lock state.
  ///
  /// Keep it with the backups, and write it again after each erasure: a restore that is given it brings nobody back.
  ///
  /// ```swift
  /// try await vault.writeErasureLedger(to: "erasures.coffer", replacing: true)
  /// ```
  ///
  /// - Parameters:
  ///   - path: A file, which appears only once it is whole; a pipe; or `-` for standard output.
  ///   - replacing: Whether to replace a file that exists. If that is a ledger under the same keys, no entry of it is lost.
  public func writeErasureLedger(to path: String, replacing: Bool = false) async throws {
    let output = try await scheduler.workers.run { [directory] in
      try directory.requireOutside(path)
      return try OutputFile(path, replacing: replacing)
    }
    defer { output.discard() }
    // What is no ledger of these keys is only replaced.
    let earlier = await scheduler.workers.perform {
      (try? FileSystem.kind(of: path)) == .file ? try? LedgerFile(path) : nil
    }
    // In one transaction, so that no rotation comes between the entries and the keybag.
    let bytes = try await scheduler.run(.read, countsAsActivity: false) { [keyring] transaction in
      let keybag = try keyring.undisputedKeybag()
      let bytes = try transaction.withConnection { connection in
        try connection.requireAttached(.main)
        let rows = try connection.translatingErrors {
          try ErasureLog(sqlite: connection.sqlite).rows()
        }
        try connection.checkPages(force: true)
        return try connection.layout.withFile(.main) {
          // A vault that was restored without its ledger lacks some of that one's entries.
          let own = Set(rows.map(\.id))
          let kept = ((try? earlier?.rows(mainKey: $0.key).rows) ?? []).filter {
            !own.contains($0.id)
          }
          return try LedgerFile.sealing(
            LedgerFile.body(of: rows + kept, at: connection.settings.now()), keybag: keybag,
            mainKey: $0.key)
        }
      }
      try transaction.withAuditLog { $0.recordOrNotify(.export, note: "the ledger of erasures") }
      return bytes
    }
    try await scheduler.workers.run {
      try output.write(bytes)
      try output.finish()
    }
  }
}
