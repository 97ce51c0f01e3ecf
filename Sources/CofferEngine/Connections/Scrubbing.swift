import CofferCore
import CofferSQL
import CofferSchema

/// A table, in one of the files that may have one of its name.
package typealias TableInFile = (name: Name, home: Compartment)

/// Removing what deleted rows leave behind, so that even a holder of the keys finds nothing.
extension VaultConnection {
  /// Writes `tables` afresh. SQLite zeroes what it deletes, but not the stale copies of cells that
  /// it left between others when it last rearranged a page.
  ///
  /// Call as the last thing in a transaction: the connection enforces nothing afterwards.
  package func rewrite(_ tables: [TableInFile]) throws {
    isReusable = false
    triggers.stop()
    for option in [Connection.Option.foreignKeys, .storedTriggers, .defensive] {
      try sqlite.set(option, false)
    }
    try sqlite.run("PRAGMA ignore_check_constraints = ON")
    for trigger in try sqlite.rows("SELECT name FROM sqlite_temp_schema WHERE type = 'trigger'") {
      try sqlite.run("DROP TRIGGER temp.\(try trigger.decode(String.self).quotedName)")
    }
    try translatingErrors {
      for (name, home) in tables { try sqlite.rewrite(name, in: home.schemaName) }
    }
  }
}

extension Connection {
  /// Nothing may be enforced or triggered on this connection.
  package func rewrite(_ name: Name, in file: String) throws {
    let names = try TableShape(name, on: self).storedNames()
    let columns = names.map(\.quoted).joined(separator: ", ")
    // In the same file, so that it takes no memory and stays under the same key.
    let table = "\(file).\(name.quoted)"
    let spare = "\(file).\(Name.reservedPrefix)spare"
    try run("CREATE TABLE \(spare) (\(names.indices.map { "c\($0)" }.joined(separator: ", ")))")
    try run("INSERT INTO \(spare) SELECT \(columns) FROM \(table)")
    try run("DELETE FROM \(table)")
    try run("INSERT OR ABORT INTO \(table) (\(columns)) SELECT * FROM \(spare)")
    try run("DROP TABLE \(spare)")
  }
}
