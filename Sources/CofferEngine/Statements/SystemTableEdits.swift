import CofferCore
import CofferSQL
import CofferSchema

/// Writes to `sqlite_sequence` and `sqlite_stat1`.
///
/// A trigger cannot choose between tables of one name in several files. So those on the stand-ins
/// only note each edit, and it is carried out in the right file when the statement ends.
struct SystemTableEdits {

  let connection: VaultConnection
  private var sqlite: Connection { connection.sqlite }

  /// Carries out the edits, and returns how many there were.
  func apply() throws -> Int {
    let edits = try sqlite.rows("SELECT * FROM temp.\(SystemTable.edits) ORDER BY rowid")
    var analysed: Set<Compartment> = []
    for edit in edits {
      guard let table = SystemTable(rawValue: try edit.decode("target")) else { continue }
      let old = Array(edit.values.dropFirst().prefix(table.columns.count))
      let new = Array(edit.values.dropFirst(1 + SystemTable.editWidth).prefix(table.columns.count))
      if let file = home(of: old, in: table) { try delete(old, from: table, in: file) }
      guard let file = home(of: new, in: table) else { continue }
      if table == .sequence {
        try sqlite.run("DELETE FROM \(file.qualify(table.name)) WHERE name = ?", [new[0]])
      } else if analysed.insert(file).inserted {
        // Makes the table if this file has none, and gathers nothing.
        try sqlite.run("ANALYZE \(file.schemaName).sqlite_schema")
      }
      let places = new.map { _ in "?" }.joined(separator: ", ")
      try sqlite.run("INSERT INTO \(file.qualify(table.name)) VALUES (\(places))", new)
    }
    // The same statement has the planner read the new rows.
    for file in analysed { try sqlite.run("ANALYZE \(file.schemaName).sqlite_schema") }
    try sqlite.run("DELETE FROM temp.\(SystemTable.edits)")
    return edits.count
  }

  /// `DROP TABLE sqlite_stat1` itself drops only the first that SQLite finds.
  func dropStatistics() throws {
    for file in try connection.filesWithStatistics() {
      try sqlite.run("DROP TABLE \(file.qualify(SystemTable.statistics.name))")
    }
  }

  private func delete(_ row: [SQLValue], from table: SystemTable, in file: Compartment) throws {
    let stored = file.qualify(table.name)
    let isSame = table.columns.map { "\($0) IS ?" }.joined(separator: " AND ")
    try sqlite.run(
      "DELETE FROM \(stored) WHERE rowid = (SELECT rowid FROM \(stored) WHERE \(isSame))", row)
  }

  /// Nil for a row that is about no table, or about one that has no use for it.
  private func home(of row: [SQLValue], in table: SystemTable) -> Compartment? {
    guard case .text(let name) = row[0], let object = connection.schema[Name(name)],
      table != .sequence || object.countsRows
    else { return nil }
    return object.compartment
  }
}
