/// Deletes the expired rows of the user's tables, a table to a transaction.
struct TablePurge: Sendable {
  let pass: PurgePass

  func run() async throws -> [PurgeResult] {
    // Children are mostly made after their parents, and must go first.
    let tables = pass.catalog.tables.reversed().filter { $0.retention?.days != nil }
    var results: [PurgeResult] = []
    for table in tables { results.append(try await purge(table)) }
    for (index, table) in tables.enumerated()
    where results[index].referenced > 0 && results.contains(where: { $0.deleted > 0 }) {
      let earlier = results[index].deleted
      results[index] = try await purge(table)
      results[index].deleted += earlier
    }
    return results
  }

  private func purge(_ table: TablePolicy) async throws -> PurgeResult {
    guard let (column, cutoff) = table.expiry(at: pass.now) else {
      return PurgeResult(name: table.name.description)
    }
    let time = "\(RowTime.function)(\(column.quoted))"
    let expired = "\(time) < \(cutoff)"
    return try await pass.attempt(table.name.description) { db in
      var result = PurgeResult(name: table.name.description)
      // Counting first, so that a table with nothing to purge needs no other table open.
      let counts = try db.runInternal(
        "SELECT count(*) FILTER (WHERE \(expired)), count(*) - count(\(time)) FROM \(table.name.quoted)"
      )
      let due = Int(sqlValue: counts[0].values[0]) ?? 0
      result.unreadable = Int(sqlValue: counts[0].values[1]) ?? 0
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
        "SELECT count(*) FROM \(table.name.quoted) WHERE \(expired)")[0].decode(Int.self)
      result.deleted = due - result.referenced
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
}
