/// Deletes the expired rows of the user's tables. A read finds them, and short writes delete them.
struct TablePurge: Sendable {
  let pass: PurgePass

  func run() async throws -> [PurgeResult] {
    // Children are mostly made after their parents, and must go first.
    let tables = pass.catalog.tables.reversed().compactMap { ExpiredRows(of: $0, at: pass.now) }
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

  private func purge(_ expired: ExpiredRows) async throws -> PurgeResult {
    var result = PurgeResult(name: expired.table.name.description)
    var progress = RowDeleter.Progress()
    result.failure = try await pass.failure {
      let found = try await pass.scheduler.runLongRead { try $0.withConnection(expired.find) }
      result.unreadable = found.unreadable
      try await delete(
        RowDeleter(pass: pass, expired: expired, identities: found.identities), noting: &progress)
    }
    result.deleted = progress.deleted
    result.referenced = progress.kept.count
    return result
  }

  private func delete(_ deleter: RowDeleter, noting progress: inout RowDeleter.Progress)
    async throws
  {
    let refersToItself = deleter.expired.table.references.contains {
      $0.parent == deleter.expired.table.name
    }
    var rows = Array(0..<deleter.rowCount)
    while !rows.isEmpty {
      progress.startAgain()
      try await pass.inTurns(&progress) { [rows] in
        try deleter.deleteSome(of: rows, noting: &$0, in: $1)
      }
      guard refersToItself else { return }
      guard progress.kept.count < rows.count else { break }
      // A row may have been kept only for one that went after it.
      rows = progress.kept.reversed()
    }
    // Rows that refer to each other in a circle can only go together.
    guard (1...RowDeleter.mostAtOnce).contains(rows.count * deleter.expired.table.identity.count)
    else { return }
    try await pass.inTurns(&progress) { [rows] progress, db in
      if let outcome = try deleter.delete(rows[...], in: db) {
        progress.deleted += outcome.deleted
        progress.kept = Array(rows.prefix(outcome.left))
      }
      return false
    }
  }
}

/// Deletes rows by their identities, if they are still expired. A row is known by its place among those.
private struct RowDeleter: Sendable {
  struct Progress: Sendable {
    var deleted: Int = 0
    /// The rows that a foreign key or a trigger has not let go.
    var kept: [Int] = []
    fileprivate var done: Int = 0
    /// Up to here, rows go one by one.
    fileprivate var endOfTrouble: Int = 0

    mutating func startAgain() { self = Progress(deleted: deleted) }
  }

  /// How many values a statement can take.
  static let mostAtOnce: Int = 32_000
  private static let batch: Int = 64

  let pass: PurgePass
  let expired: ExpiredRows
  let identities: [SQLValue]

  private var width: Int { expired.table.identity.count }
  var rowCount: Int { identities.count / max(1, width) }

  /// Returns whether there are more.
  func deleteSome(of rows: [Int], noting progress: inout Progress, in db: Writer) throws -> Bool {
    let batch = rows[progress.done...].prefix(
      progress.done < progress.endOfTrouble ? 1 : Self.batch)
    let outcome = try delete(batch, in: db)
    progress.deleted += outcome?.deleted ?? 0
    if outcome?.left != 0 {
      guard batch.count == 1 else {
        progress.endOfTrouble = batch.endIndex
        return true
      }
      progress.kept += batch
    }
    progress.done = batch.endIndex
    return progress.done < rows.count
  }

  /// Nil, with nothing changed, if a constraint is in the way.
  func delete(_ rows: ArraySlice<Int>, in db: Writer) throws -> (deleted: Int, left: Int)? {
    try pass.requireSameRetention(as: expired.table, in: db)
    let values = rows.flatMap { identities[$0 * width..<($0 + 1) * width] }
    let row = "(" + Array(repeating: "?", count: width).joined(separator: ", ") + ")"
    let list = Array(repeating: row, count: rows.count).joined(separator: ", ")
    let source =
      "\(expired.table.name.quoted) WHERE (\(expired.identity)) IN (\(width == 1 ? list : "SELECT * FROM (VALUES \(list))")) AND \(expired.isExpired)"
    func count() throws -> Int {
      try db.transaction.withConnection {
        try $0.runInternal("SELECT count(*) FROM \(source)", values)[0].decode(Int.self)
      }
    }
    let before = try count()
    do {
      try db.savepoint {
        try db.execute(SQL(raw: "DELETE FROM \(source)", values: values))
        try db.transaction.withConnection { try ForeignKeyChecks($0).endTransaction() }
      }
    } catch let error as CofferError where error.code == .constraint {
      return nil
    }
    let left = try count()
    return (before - left, left)
  }
}
