import CSQLCipher

/// Questions that SQLite answers without a statement, and so without a transaction on any file.
extension Connection {
  /// Whether one of the schemas that SQLite has loaded has such a table.
  package func knows(table: Name) -> Bool {
    handle.map {
      sqlite3_table_column_metadata($0, nil, table.description, nil, nil, nil, nil, nil, nil)
    } == SQLITE_OK
  }

  /// Whether a file is attached under this name.
  package func hasFile(named schema: String) -> Bool {
    handle.map { sqlite3_db_readonly($0, schema) >= 0 } == true
  }
}
