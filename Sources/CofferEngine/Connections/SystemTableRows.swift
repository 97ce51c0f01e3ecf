import CofferCore
import CofferSQL
import CofferSchema

/// What the stand-ins for SQLite's own tables show.
extension VaultConnection {

  func addSystemTables() throws {
    try sqlite.addTableFunction(
      SystemTable.schema.relation.description,
      columns: "type TEXT, name TEXT, tbl_name TEXT, rootpage INT, sql TEXT"
    ) { [unowned self] _ in schemaRows() }
    try sqlite.addTableFunction(SystemTable.statisticsFunction, columns: "tbl, idx, stat") {
      [unowned self] _ in try statisticsRows()
    }
    try sqlite.addTableFunction(
      SystemTable.tableList.relation.description, columns: "schema, name, type, ncol, wr, strict",
      arguments: ["arg"]
    ) { [unowned self] in try tableListRows(named: $0) }
  }

  /// The attached files in which `ANALYZE` has run.
  func filesWithStatistics() throws -> [Compartment] {
    try attached.filter { file in
      try !sqlite.rows(
        "SELECT 1 FROM \(file.schemaName).sqlite_schema WHERE name = 'sqlite_stat1'"
      ).isEmpty
    }
  }

  /// Closed tables are listed too. No file is read, so that a lock need not end the transaction.
  private func schemaRows() -> [[SQLValue]] {
    func implied(_ table: SystemTable) -> Catalog.Object {
      Catalog.Object(
        type: .table, name: table.name, table: table.name, sql: table.definition, isImplied: true)
    }
    var objects = schema.catalog.objects
    if let first = objects.firstIndex(where: \.countsRows) {
      let ownIndexes = objects[(first + 1)...].prefix { $0.sql == nil }
      objects.insert(implied(.sequence), at: ownIndexes.endIndex)
    }
    if sqlite.knows(table: SystemTable.statistics.name) { objects.append(implied(.statistics)) }
    return objects.map { object in
      [object.type.rawValue, object.name.description, object.table.description].map(SQLValue.text)
        + [.integer(0), object.sql.map(SQLValue.text) ?? .null]
    }
  }

  private func statisticsRows() throws -> [[SQLValue]] {
    let files = try filesWithStatistics()
    guard !files.isEmpty else {
      throw CofferError(.sql, "No such table: sqlite_stat1.", hint: "ANALYZE makes it.")
    }
    return try files.flatMap { file in
      try sqlite.rows("SELECT tbl, idx, stat FROM \(file.qualify(SystemTable.statistics.name))")
        .map(\.values).filter {
          !Name(String(sqlValue: $0[0]) ?? "").hasPrefix(Name.reservedPrefix)
        }
    }
  }

  private func tableListRows(named table: SQLValue) throws -> [[SQLValue]] {
    let argument = String(sqlValue: table).map { "(\($0.quotedLiteral))" } ?? ""
    var seen: Set<Name> = []
    return try sqlite.rows("PRAGMA table_list" + argument).compactMap { row in
      let name = Name(try row.decode("name"))
      guard !name.hasPrefix(Name.reservedPrefix), seen.insert(name).inserted else { return nil }
      let isTemporary = row.values[0] == .text("temp") && schema[name] == nil
      return [.text(isTemporary ? "temp" : "main")] + row.values.dropFirst()
    }
  }
}

extension SystemTable {
  /// A pragma that has a stand-in, as a query on it; nil for any other statement.
  static func query(for sql: SQLText) -> SQLText? {
    let start = sql.is(2, ".") ? 3 : 1
    guard sql.is(0, "pragma"), sql.name(at: start) == "table_list" else { return nil }
    let table = sql.name(at: start + 2)?.description.quotedLiteral ?? "NULL"
    let file = start == 3 ? sql.name(at: 1)?.description.folded.quotedLiteral : nil
    return SQLText(
      "SELECT * FROM \(tableList.relation)(\(table))" + (file.map { " WHERE schema = \($0)" } ?? "")
    )
  }
}
