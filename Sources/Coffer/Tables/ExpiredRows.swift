import CofferCore
import CofferEngine
import CofferSQL
import CofferSchema
import FoundationEssentials

/// Finds the rows of one table whose retention has run out, by an index on its time if it has one.
struct ExpiredRows: Sendable {
  struct Found: Sendable {
    /// The identities of the expired rows, one after another, the newest row first.
    var identities: [SQLValue] = []
    /// How many rows have a time that cannot be read.
    var unreadable: Int = 0
  }

  let table: TablePolicy
  private let column: Name
  private let cutoff: Double
  private let now: Date

  /// Nil if the table keeps its rows for ever.
  init?(of table: TablePolicy, at now: Date) {
    guard let (column, cutoff) = table.expiry(at: now) else { return nil }
    self.table = table
    self.column = column
    self.cutoff = cutoff
    self.now = now
  }

  /// As SQL.
  var isExpired: String { "\(time) < \(cutoff)" }
  var identity: String { table.identity.map(\.quoted).joined(separator: ", ") }

  /// Whether a row has expired, or has a time that cannot be read.
  func hasAny(on connection: VaultConnection) throws -> Bool {
    try sources(on: connection).contains(where: connection.hasRow)
  }

  func find(on connection: VaultConnection) throws -> Found {
    let parts = try sources(on: connection).map { "SELECT \(time) IS NULL, \(identity) FROM \($0)" }
    let order = table.identity.indices.map { "\($0 + 2) DESC" }.joined(separator: ", ")
    var found = Found()
    try connection.translatingErrors {
      // Otherwise SQLite scans the table for each part, to save the sort.
      let rows = try connection.sqlite.prepare(
        "WITH \(Name.reservedPrefix)found AS MATERIALIZED (\(parts.joined(separator: " UNION ALL "))) SELECT * FROM \(Name.reservedPrefix)found ORDER BY \(order)"
      )
      while try rows.step() {
        let values = rows.row.values
        if values[0] == .integer(1) {
          found.unreadable += 1
        } else {
          found.identities += values.dropFirst()
        }
      }
    }
    try connection.checkPages()
    return found
  }

  private var time: String { "\(RowTime.function)(\(column.quoted))" }

  /// What follows `FROM`, for each stretch of the index that may have such rows.
  private func sources(on connection: VaultConnection) throws -> [String] {
    if let error = connection.absence(of: table.name) { throw error }
    let all = "\(table.name.quoted) WHERE coalesce(\(time), \(cutoff - 1)) < \(cutoff)"
    let holdsNumbers = try TableShape(table.name, on: connection.sqlite)[column]?.affinity != .text
    let ranges = RowTime.rangesNotAfter(cutoff, in: column, holdsNumbers: holdsNumbers, now: now)
    guard let sample = ranges.dropLast().last else { return [all] }
    let plan = try connection.translatingErrors {
      try connection.sqlite.rows("EXPLAIN QUERY PLAN SELECT 1 FROM \(all) AND \(sample)")
    }
    return try plan.contains { try $0.decode("detail", as: String.self).hasPrefix("SEARCH") }
      ? ranges.map { "\(all) AND \($0)" } : [all]
  }
}
