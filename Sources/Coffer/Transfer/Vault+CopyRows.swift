extension Vault {
  /// Inserts a SQLite database's rows into the tables of the same names, in one transaction. If the
  /// vault has none of those, it imports the database.
  package func copyRows(fromDatabase path: String) async throws {
    let source = try await scheduler.workers.run { try SourceDatabase(path) }
    let schema = Schema(try await scheduler.catalog())
    guard source.tables.contains(where: { schema[$0.name] != nil }) else {
      try await importDatabase(at: path)
      return
    }
    try await write { db in
      try db.execute("PRAGMA defer_foreign_keys = ON")
      // An index of another table's words is filled by that table's triggers.
      for table in source.tables where table.contentTable == nil && !table.isContentless {
        let rows = try source.reading {
          try source.connection.prepare("SELECT * FROM \(table.name.quoted)")
        }
        let target = RecordSQL(try db.shape(of: table.name.description))
        while try source.reading(rows.step) {
          try db.execute(
            target.insert(Array(zip(rows.columns.names, rows.row.values)), upserting: false))
        }
      }
    }
  }
}
