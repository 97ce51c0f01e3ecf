import FoundationEssentials

/// Deletes expired rows and records, a table to a transaction.
struct Purge: Sendable {
  let store: Store
  let scheduler: Scheduler
  let now: Date
  /// This process, whose unfinished files are still being written.
  let writer: String

  func run() async throws -> [PurgeResult] {
    let catalog = try await scheduler.catalog()
    // Children are mostly made after their parents, and must go first.
    let tables = catalog.tables.reversed().filter { $0.retention?.days != nil }
    var results: [PurgeResult] = []
    for table in tables { results.append(try await purge(table)) }
    for (index, table) in tables.enumerated()
    where results[index].referenced > 0 && results.contains(where: { $0.deleted > 0 }) {
      let earlier = results[index].deleted
      results[index] = try await purge(table)
      results[index].deleted += earlier
    }
    for home in RecordTable.homes(in: catalog) { results += try await purgeRecords(in: home) }

    results += try await purgeFiles()
    let purged = results.filter { $0.deleted > 0 }
    for result in purged {
      await scheduler.workers.perform {
        let record = {
          store.audit.recordOrNotify(.purge, table: result.name, count: result.deleted)
        }
        // With no lease to be had, the entry waits in memory.
        do { try store.lease.withClaim(record) } catch { record() }
      }
    }
    // A cascade may have reached any file.
    if !purged.isEmpty { try await scheduler.emptyLogs(of: Set(catalog.compartments)) }
    return results.sorted { $0.name < $1.name }
  }

  /// A look on a reader, which holds up no writer. Mostly there is nothing to do. If the
  /// look fails, so will the purge, which says why.
  func mayFindAnything() async -> Bool {
    let found = try? await scheduler.run(.read, countsAsActivity: false) { transaction in
      try transaction.withConnection { connection in
        let catalog = connection.schema.catalog
        let time = now.timeIntervalSince1970
        var sources = catalog.tables.filter { connection.attached.contains($0.compartment) }
          .compactMap { table -> String? in
            guard let days = table.retention?.days, let column = table.retention?.column else {
              return nil
            }
            return
              "\(table.name.quoted) WHERE coalesce(\(RowTime.function)(\(column.quoted)), 0) < \(time - Double(days) * 86_400)"
          }
        for home in connection.attached {
          sources.append("\(home.qualify(FileTable.name)) WHERE name IS NULL OR expiry <= \(time)")
          if home.protection != .none {
            sources.append("\(home.qualify(RecordTable.name)) WHERE expiry <= \(time)")
          }
          if home.protection == .completeUnlessOpen {
            sources.append(home.qualify(SetAsideTable.name))
          }
        }
        return try connection.translatingErrors {
          try sources.contains {
            try !connection.sqlite.rows("SELECT 1 FROM \($0) LIMIT 1").isEmpty
          }
        }
      }
    }
    return found ?? true
  }

  private func purge(_ table: TablePolicy) async throws -> PurgeResult {
    guard let days = table.retention?.days, let column = table.retention?.column else {
      return PurgeResult(name: table.name.description)
    }
    let time = "\(RowTime.function)(\(column.quoted))"
    let cutoff = now.timeIntervalSince1970 - Double(days) * 86_400
    let expired = "\(time) < \(cutoff)"
    return try await attempt(table.name.description) { db in
      var result = PurgeResult(name: table.name.description)
      // Counting first, so that a table with nothing to purge needs no other table open.
      let counts = try db.runInternal(
        "SELECT count(*) FILTER (WHERE \(expired)), count(*) - count(\(time)) FROM \(table.name.quoted)"
      )
      let due = Int(sqlValue: counts[0].values[0]) ?? 0
      let unreadable = Int(sqlValue: counts[0].values[1]) ?? 0
      result.unreadable = unreadable
      result.deleted = try db.transaction.withConnection {
        guard table.compartment.protection == .completeUnlessOpen else { return 0 }
        return try SetAsideTable($0).delete(
          where: "tbl = ? AND col = ? AND \(RowTime.function)(value) < \(cutoff)",
          [table.name, column].map { .text($0.description) })
      }
      guard due > 0 else { return [result] }
      if try !delete(from: table, where: expired, [], in: db) {
        let key = table.identity.map(\.quoted)
        let rows = try db.runInternal(
          "SELECT \(key.joined(separator: ", ")) FROM \(table.name.quoted) WHERE \(expired)")
        for row in rows.reversed() {
          _ = try delete(
            from: table, where: key.map { "\($0) = ?" }.joined(separator: " AND "), row.values,
            in: db)
        }
      }
      result.referenced = try db.runInternal(
        "SELECT count(*) FROM \(table.name.quoted) WHERE \(expired)")[0]
        .decode(Int.self)
      result.deleted += due - result.referenced
      return [result]
    }[0]
  }

  /// Returns false, with nothing changed, if a constraint is in the way.
  private func delete(
    from table: TablePolicy, where condition: String, _ values: [SQLValue], in db: Writer
  ) throws -> Bool {
    do {
      try db.savepoint {
        try db.execute(
          SQL(raw: "DELETE FROM \(table.name.quoted) WHERE \(condition)", values: values))
        try db.transaction.withConnection { try ForeignKeyChecks($0).endTransaction() }
      }
      return true
    } catch let error as CofferError where error.code == .constraint {
      return false
    }
  }

  private func purgeRecords(in home: Compartment) async throws -> [PurgeResult] {
    let rows = "\(home.qualify(RecordTable.name)) WHERE expiry <= \(now.timeIntervalSince1970)"
    return try await attempt("records:\(home)") { db in
      try db.transaction.withConnection { try $0.requireAttached(home) }
      let counts = try db.runInternal("SELECT collection, count(*) AS n FROM \(rows) GROUP BY 1")
      if !counts.isEmpty { _ = try db.runInternal("DELETE FROM \(rows)") }
      return try counts.map {
        try PurgeResult(
          name: RecordTable.label($0.decode("collection")).description, deleted: $0.decode("n"))
      }
    }
  }

  /// Also removes what writers that died have left unfinished.
  private func purgeFiles() async throws -> [PurgeResult] {
    let name = FileTable.label.description
    let directory = store.layout.directory
    return try await attempt(name) { db in
      try db.transaction.withConnection { connection in
        let table = FileTable(connection)
        let expired = try table.select("expiry <= \(now.timeIntervalSince1970)")
        try table.delete(
          expired + table.abandoned { $0 != writer && !directory.isLive(socket: $0) })
        return expired.isEmpty ? [] : [PurgeResult(name: name, deleted: expired.count)]
      }
    }
  }

  /// One table's trouble does not keep the others from being purged.
  private func attempt(_ name: String, _ body: @escaping @Sendable (Writer) throws -> [PurgeResult])
    async throws
    -> [PurgeResult]
  {
    do {
      return try await scheduler.run(.write, countsAsActivity: false) { try body(Writer($0)) }
    } catch let error as CofferError where error.code != .closed {
      return [PurgeResult(name: name, failure: error)]
    }
  }
}

extension Vault {
  /// Deletes the rows and records whose retention has run out, and says what it did.
  ///
  /// This also happens at each unlock and on a timer, but those pause after a large jump of the
  /// clock. Calling this says that the clock is right, and they go on.
  @discardableResult
  public func purge() async throws -> [PurgeResult] { try await maintenance.purger.purgeOnDemand() }
}
