/// The tables in which Coffer keeps records, keychain items, files and sealed appends.
/// docs/format.md is the specification.
enum OwnTables {
  /// SQL may not read these.
  static let secret: Set<Name> = [
    RecordTable.name, KeychainTable.name, FileTable.name, FileTable.chunks, NameIndex.name,
    AppendQueue.name, AppendQueue.keyTable, SetAsideTable.name, InstallMarker.table,
  ]

  static func create(in compartment: Compartment, on connection: Connection) throws {
    var definitions = KeychainTable.definitions + FileTable.definitions
    if compartment == .main {
      definitions += NameIndex.definitions + AppendQueue.definitions + InstallMarker.definitions
    }
    if compartment.protection != .none { definitions += RecordTable.definitions }
    if compartment.protection == .completeUnlessOpen { definitions += SetAsideTable.definitions }
    for definition in definitions { try connection.run(definition) }
    if compartment.protection == .completeUnlessOpen { try AppendQueue.createKey(on: connection) }
  }

  /// Keeps what names a table in step with its new name. Every compartment is attached.
  static func rename(table old: Name, to new: Name, on connection: VaultConnection) throws {
    for home in connection.attached {
      var columns = [(FileTable.name, "subject_table")]
      if home.protection != .none { columns.append((RecordTable.name, "subject_table")) }
      if home.protection == .completeUnlessOpen { columns.append((SetAsideTable.name, "tbl")) }
      for (table, column) in columns {
        try connection.runInternal(
          "UPDATE \(home.qualify(table)) SET \(column) = ? WHERE \(column) = ?",
          [.text(new.description), .text(old.description)])
      }
    }
  }
}
