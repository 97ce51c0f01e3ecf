import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage

/// Moves tables to another compartment's file, with their rows, rowids, indexes and sequences.
/// Their triggers and keys follow when the schema is installed again.
struct TableMover {
  let objects: [Catalog.Object]
  let from: Compartment
  /// The new policy of the first table.
  let to: TablePolicy
  let transaction: Transaction

  func move(_ tables: [Name]) throws {
    let moving = tables.compactMap { name in objects.first { $0.type == .table && $0.name == name }
    }
    try transaction.withConnection { connection in
      try connection.requireAttached(to.compartment)
      try connection.translatingErrors { try check(on: connection) }
    }
    if to.compartment.isWeaker(than: from) {
      try transaction.withAuditLog {
        try $0.record(.reclassify, table: to.name.description, note: "\(from) to \(to.compartment)")
      }
    }
    try transaction.withConnection { connection in
      let sqlite = connection.sqlite
      try connection.translatingErrors {
        let transfer = LiveTransfer(
          objects: objects, sqlite: sqlite,
          scratchFile: connection.layout.directory.newScratchFile)
        for table in moving {
          try transfer.copy(table, from: from.schemaName, to: to.compartment.schemaName)
        }

        // SQLite zeroes every page that it frees.
        for table in moving.reversed() { try sqlite.run("DROP TABLE \(from.qualify(table.name))") }
      }
      try connection.checkPages()
    }
  }

  /// Before any row reaches the weaker file, where a rollback would leave it in the log.
  private func check(on connection: VaultConnection) throws {
    try connection.settings.features.follow(.willMoveTable(to.name, to: to.compartment), connection)
    guard to.compartment.classification < from.classification,
      objects.contains(where: { $0.name == to.name && $0.type == .table && !$0.isContentless })
    else { return }
    try connection.guards.check(rowsOf: from.qualify(to.name), against: to, on: connection.sqlite)
  }

}
