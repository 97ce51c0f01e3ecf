/// An entry of a log of erasures, opened.
typealias LoggedErasure = (id: [UInt8], entry: ErasureLog.Entry)

/// Has each stored feature erase one person, inside one transaction.
enum Eraser {
  /// A trigger may copy a row that is being deleted to another table of the same person.
  private static let rounds: Int = 4

  static func plan(_ subject: Subject, in transaction: Transaction) throws -> Erasure {
    let pass = try ErasurePass(subject, isDryRun: true, in: transaction)
    _ = try round(of: pass)
    return pass.result
  }

  /// The person is gone at the commit, and the traces are still to be removed.
  /// `earlier` is the entry of an erasure that this one repeats.
  static func erase(
    _ subject: Subject, repeating earlier: LoggedErasure? = nil, in transaction: Transaction
  ) throws -> (
    Erasure, Traces
  ) {
    let pass = try ErasurePass(subject, isDryRun: false, in: transaction)
    try pass.db.execute("PRAGMA defer_foreign_keys = ON")
    let (people, key) = pass.planner.root
    let stored = try pass.planner.storedKeys().compactMap(ErasureLog.key)
    guard try (0..<rounds).contains(where: { _ in try !round(of: pass) }) else {
      throw CofferError(
        .refused, "A trigger keeps this person's rows from being deleted.", table: subject.table)
    }

    let traces = try transaction.withConnection { connection in
      try connection.translatingErrors { try ForeignKeyChecks(connection).endTransaction() }
      var entry = connection.entry(about: people.name, column: key)
      entry.tags = Set(stored + [subject.key]).map {
        ErasureLog.tag(of: $0, vaultID: connection.layout.vaultID)
      }.sorted()
      try earlier.map { try connection.log($0.entry, id: $0.id) } ?? connection.log(entry)
      return try connection.scrub(
        Vault.storedFeatures.flatMap { try $0.tablesToRewrite(after: pass, on: connection) },
        atOnce: pass.tablesWithTellingKeys, andLogsOf: connection.compartments { $0 == .write })
    }
    let erasure = pass.result
    let total =
      erasure.deletedRows.values.reduce(0, +) + erasure.deletedRecords.values.reduce(0, +)
      + erasure.deletedFiles
    try transaction.withAuditLog { try $0.record(.erase, table: subject.table, count: total) }
    return (erasure, traces)
  }

  /// Returns whether it found any row of the person's in a table.
  private static func round(of pass: ErasurePass) throws -> Bool {
    try pass.planner.markRows()
    for feature in Vault.storedFeatures.reversed() { try feature.erase(pass) }
    return !pass.planner.markedRows.isEmpty
  }
}
