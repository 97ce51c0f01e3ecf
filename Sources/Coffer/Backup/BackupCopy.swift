/// Makes a copy of one compartment's file without what a backup leaves out.
struct BackupCopy {
  let compartment: Compartment
  let catalog: Catalog
  let hasDeviceOnlyItems: Bool
  /// The tags of the device-only items' names, which the main file has.
  let forgottenNames: [[SQLValue]]

  var isNeeded: Bool {
    let tables = catalog.tablesLeftOutOfBackups
    let hasAppends = tables.contains { $0.compartment?.protection == .completeUnlessOpen }
    return hasDeviceOnlyItems || tables.contains { $0.compartment == compartment }
      || compartment == .main && (hasAppends || !forgottenNames.isEmpty)
  }

  /// The copy is encrypted as the original is, and has no name once this returns.
  func make(of original: PageScan, in store: Store, progress: (Int) throws -> Void) throws -> File {
    let scratch = store.layout.directory.newScratchFile()
    // Whoever next takes the lease removes what is left.
    defer { for suffix in ["", "-wal"] { try? scratch.appending(suffix).remove() } }
    let copy = try scratch.open(.create)
    try original.run(progress: progress) { try $0.withUnsafeBytes(copy.append) }
    try store.lending(keyOf: compartment) { key, isRecalled in
      let connection = try EncryptedFile(entry: scratch, key: key).open()
      defer { connection.close() }
      connection.setInterruptCheck(isRecalled)
      try connection.add(store.settings.functions)
      try connection.set(.storedTriggers, false)
      for setting in [
        "synchronous = OFF", "temp_store = MEMORY", "foreign_keys = OFF", "journal_mode = OFF",
      ] { try connection.run("PRAGMA \(setting)") }
      try strip(on: connection)
      try connection.run("PRAGMA journal_mode = WAL")
    }
    return copy
  }

  /// SQLite zeroes the pages of a table that it empties.
  private func strip(on connection: Connection) throws {
    let tables = catalog.tablesLeftOutOfBackups
    for table in tables where table.compartment == compartment {
      try connection.run(
        table.isVirtualTable
          ? "DROP TABLE \(table.name.quoted)" : "DELETE FROM \(table.name.quoted)")
      if table.isVirtualTable { try connection.run(table.sql ?? "") }
    }
    let names = "(" + tables.map(\.name.description.quotedLiteral).joined(separator: ", ") + ")"
    var deletions = [(KeychainTable.name, "device != x''")]
    if compartment.protection == .completeUnlessOpen {
      deletions.append((SetAsideTable.name, "tbl IN \(names)"))
    }
    if compartment == .main {
      deletions.append((AppendQueue.name, "tbl IN \(names)"))
      for tag in forgottenNames {
        try connection.run(
          "DELETE FROM \(NameIndex.name) WHERE (space, scope, name, home) = (?, ?, ?, ?)", tag)
      }
    }
    for (table, condition) in deletions {
      try connection.run("DELETE FROM \(table) WHERE \(condition)")
      try connection.rewrite(table, in: "main")
    }
  }
}
