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
      try connection.explaining { try check(on: connection) }
    }
    if to.compartment.isWeaker(than: from) {
      try transaction.audit.record(
        .reclassify, table: to.name.description, note: "\(from) to \(to.compartment)")
    }
    try transaction.withConnection { connection in
      let sqlite = connection.sqlite
      try sqlite.set(.defensive, false)
      try sqlite.run("PRAGMA ignore_check_constraints = ON")
      defer {
        try? sqlite.set(.defensive, true)
        try? sqlite.run("PRAGMA ignore_check_constraints = OFF")
      }
      try connection.explaining {
        for table in moving { try copy(table, on: connection) }
        // SQLite zeroes every page that it frees.
        for table in moving.reversed() { try sqlite.run("DROP TABLE \(from.qualify(table.name))") }
      }
      try connection.checkPages()
    }
  }

  /// Before any row reaches the weaker file, where a rollback would leave it in the log.
  private func check(on connection: VaultConnection) throws {
    guard try SetAsideTable(connection).counts()[to.name] == nil else {
      throw CofferError(
        .refused,
        "Table \(to.name) has appended rows that were set aside, and they would stay behind.",
        hint: "Retry or discard them first: `coffer appends list`.", table: to.name.description)
    }
    guard to.compartment.classification < from.classification,
      objects.contains(where: { $0.name == to.name && $0.type == .table && !$0.isContentless })
    else { return }
    try connection.guards.check(rowsOf: from.qualify(to.name), against: to, on: connection.sqlite)
  }

  private func copy(_ table: Catalog.Object, on connection: VaultConnection) throws {
    let sqlite = connection.sqlite
    // Indexes come before rows: made afterwards, one takes as much memory as it has data.
    for object in objects
    where object.table == table.name && !object.isImplied && [.table, .index].contains(object.type)
    {
      try create(object.sql, on: sqlite)
    }
    if table.countsRows {
      let mark = try sqlite.value(
        Int64.self, "SELECT seq FROM \(from.qualify("sqlite_sequence")) WHERE name = ?",
        [.text(table.name.description)])
      if let mark {
        try StoredTables.raiseSequence(of: table.name, to: mark, in: to.compartment, on: connection)
      }
    }
    guard table.isVirtualTable else { return try copyRows(of: table.name, on: sqlite) }
    let shadows = try sqlite.rows(
      """
      SELECT s.name, sql FROM pragma_table_list AS l JOIN \(from.schemaName).sqlite_schema AS s USING (name) \
      WHERE l.schema = ? AND l.type = 'shadow'
      """, [.text(from.schemaName)])
    for shadow in shadows where Name(try shadow.decode("name")).ownerIfShadow == table.name {
      let name = Name(try shadow.decode("name"))
      try create(shadow.decode("sql"), ifAbsent: true, on: sqlite)
      try sqlite.run("DELETE FROM \(to.compartment.qualify(name))")
      try copyRows(of: name, on: sqlite)
    }
  }

  private func create(_ definition: String?, ifAbsent: Bool = false, on sqlite: Connection) throws {
    guard let sql = definition.map(SQLText.init), let head = SchemaStatement(sql) else { return }
    try sqlite.run(
      sql.replacing([
        (head.nameSpan, (ifAbsent ? "IF NOT EXISTS " : "") + to.compartment.qualify(head.name))
      ]))
  }

  private func copyRows(of table: Name, on sqlite: Connection) throws {
    let columns = try TableShape(table, on: sqlite).storedNames().map(\.quoted).joined(
      separator: ", ")
    try sqlite.run(
      "INSERT OR ABORT INTO \(to.compartment.qualify(table)) (\(columns)) SELECT \(columns) FROM \(from.qualify(table))"
    )
  }
}

extension Name {
  /// The virtual table that a shadow table of this name belongs to.
  var ownerIfShadow: Name {
    Name(String(description.reversed().drop { $0 != "_" }.dropFirst().reversed()))
  }
}
