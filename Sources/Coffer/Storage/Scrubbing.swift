/// Removing what deleted rows leave behind, so that even a holder of the keys finds nothing.
extension VaultConnection {
  /// Writes `tables` afresh. SQLite zeroes what it deletes, but not the stale copies of cells that
  /// it left between others when it last rearranged a page.
  ///
  /// Call as the last thing in a transaction: the connection enforces nothing afterwards.
  func rewrite(_ tables: [(name: Name, home: Compartment)]) throws {
    isReusable = false
    for option in [Connection.Option.foreignKeys, .storedTriggers, .defensive] {
      try sqlite.set(option, false)
    }
    try sqlite.run("PRAGMA ignore_check_constraints = ON")
    for trigger in try sqlite.rows("SELECT name FROM sqlite_temp_schema WHERE type = 'trigger'") {
      try sqlite.run("DROP TRIGGER temp.\(try trigger.decode(String.self).quotedName)")
    }
    try explaining {
      for (name, home) in tables {
        let names = try TableShape(name, on: sqlite).storedNames()

        let columns = names.map(\.quoted).joined(separator: ", ")
        // In the same file, so that it takes no memory and stays under the same key.
        let (table, spare) = (
          home.qualify(name), home.qualify(Name(Schema.reservedPrefix + "spare"))
        )
        try sqlite.run(
          "CREATE TABLE \(spare) (\(names.indices.map { "c\($0)" }.joined(separator: ", ")))")
        try sqlite.run("INSERT INTO \(spare) SELECT \(columns) FROM \(table)")
        try sqlite.run("DELETE FROM \(table)")
        try sqlite.run("INSERT OR ABORT INTO \(table) (\(columns)) SELECT * FROM \(spare)")
        try sqlite.run("DROP TABLE \(spare)")
      }
    }
  }
}

extension Scheduler {
  /// Empties the logs of `compartments`, which still have the pages from before a deletion.
  ///
  /// A read from before it keeps those pages alive. It gets a grace period, and is then ended.
  /// Cancelling the caller does not stop this.
  func emptyLogs(of compartments: Set<Compartment>, isHeld: Bool = false) async throws {
    guard !compartments.isEmpty else { return }
    try await Task {
      try await run(.write, isUse: false, isHeld: isHeld) { [store] transaction in
        // Reads that begin before the pages are copied use the log too, so it may take two rounds.
        for _ in 0..<4 {
          let isEmpty = try transaction.withConnection { connection in
            try connection.attached.filter(compartments.contains)
              .map { try connection.sqlite.checkpoint($0.schemaName, truncating: true) }.allSatisfy
            { $0 == 0 }
          }
          if isEmpty { return }
          store.endReads(before: transaction)
        }
        throw CofferError(
          .busy, "The deleted rows are still in a log, which is in use.",
          hint: "Closing the vault empties it.")
      }
    }.value
  }
}

extension Store {
  fileprivate func endReads(before writer: Transaction) {
    let reads = state.read(\.connected).filter { $0 !== writer }
    let deadline = Deadline(after: settings.gracePeriod)
    state.wait(
      until: { state in reads.allSatisfy { state.running[ObjectIdentifier($0)] == nil } },
      deadline: { deadline })
    let reason = CofferError(
      .busy, "This read was ended, since it kept erased data alive.", hint: "Run it again.")
    Transaction.demand(.end(reason), of: reads)
  }
}
