import CSQLCipher

extension Connection {
  /// Lets go of the files and keys of a connection that SQLite refuses to close.
  ///
  /// Full-text tables that are each other's content keep statements on each other. Finalising one
  /// from outside would free it twice, so those stay in memory for good, with no file behind them.
  func abandon(_ open: OpaquePointer) {
    sqlite3_set_authorizer(open, nil, nil)
    sqlite3_progress_handler(open, 0, nil, nil)
    func attempt(_ sql: String) { sqlite3_exec(open, sql, nil, nil, nil) }
    attempt("ROLLBACK")
    // The first two are main and temp.
    let attached = (Int32(2)...).lazy.map { sqlite3_db_name(open, $0) }.prefix { $0 != nil }
    for name in Array(attached).compactMap({ $0.map(String.init(cString:)) }) {
      attempt("DETACH \(name.quotedName)")
    }
    // A change of this setting drops the temporary tables.
    attempt("PRAGMA temp_store = DEFAULT; PRAGMA temp_store = MEMORY")
    // The main file cannot be detached, but an empty one in memory can take its place.
    sqlite3_deserialize(open, "main", nil, 0, 0, 0)
    sqlite3_close_v2(open)
    // What is left of the connection may still point at these.
    _ = Unmanaged.passRetained(callbacks)
    for cache in caches { _ = Unmanaged.passRetained(cache) }
  }
}
