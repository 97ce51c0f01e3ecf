import FoundationEssentials

/// The appended rows that could not join their table. They stay in its compartment, a cell to a
/// row, so that renames, retention and erasure reach them by SQL.
struct SetAsideTable {
  static let name: Name = Name(Name.reservedPrefix + "set_aside")

  /// Each row has a first cell with no column, which holds the reason.
  static let definitions: [String] = [
    """
    CREATE TABLE \(name) (id INTEGER NOT NULL, tbl TEXT NOT NULL COLLATE NOCASE, time INTEGER NOT NULL, \
    col TEXT COLLATE NOCASE, value)
    """,
    "CREATE INDEX \(name)_id ON \(name) (id)",
  ]

  private let connection: VaultConnection

  init(_ connection: VaultConnection) { self.connection = connection }

  var openHomes: [Compartment] { AppendQueue(connection).openHomes }

  func requireAllOpen() throws {
    for home in connection.schema.catalog.compartments where home.protection == .completeUnlessOpen
    {
      try connection.requireAttached(home)
    }
  }

  func add(
    _ row: [AppendBatch.Cell], of table: Name, in home: Compartment, appendedAt time: Int64,
    reason: String
  ) throws {
    // Short enough to type, and to survive as a JSON number.
    let id = Int64.random(in: 1..<1 << 48)
    let head: [SQLValue] = [.integer(id), .text(table.description), .integer(time)]
    let insert = "INSERT INTO \(home.qualify(Self.name)) VALUES (?, ?, ?, ?, ?)"
    try connection.runInternal(insert, head + [.null, .text(reason)])
    for cell in row {
      try connection.runInternal(insert) { statement in
        defer { statement.reset() }
        try statement.bind(head + [.text(cell.column.description), .null])
        if case .real(let number) = cell.value, number.isNaN {
        } else {
          try statement.bind(cell.value, at: 5)
        }
        _ = try statement.step()
      }
    }
  }

  func add(unreadable box: AppendQueue.Box, in home: Compartment) throws {
    try box.bytes.withUnsafeBytes {
      try add(
        [(Name(Name.reservedPrefix + "box"), .bytes($0, isText: false))], of: box.table, in: home,
        appendedAt: 0,
        reason: "Its sealed box does not open: it was forged or altered.")
    }
  }

  /// Oldest first within each compartment.
  func rows() throws -> [SetAsideRow] {
    try openHomes.flatMap { home in
      var rows: [SetAsideRow] = []
      for cell in try connection.runInternal(
        "SELECT * FROM \(home.qualify(Self.name)) ORDER BY rowid")
      {
        if let column: String = try cell.decode("col"), !rows.isEmpty {
          rows[rows.count - 1].cells.append((column, cell.values[4]))
          continue
        }
        try rows.append(
          SetAsideRow(
            id: cell.decode("id"), table: cell.decode("tbl"),
            time: Date(timeIntervalSince1970: cell.decode("time")),
            reason: cell.decode("value"), home: home))
        connection.countForAudit(.read, of: Name(try cell.decode("tbl")), in: home)
      }
      return rows
    }
  }

  func counts() throws -> [Name: Int] {
    try openHomes.flatMap {
      try connection.runInternal(
        "SELECT tbl, count(*) AS n FROM \($0.qualify(Self.name)) WHERE col IS NULL GROUP BY 1")
    }.reduce(into: [:]) { try $0[Name($1.decode("tbl")), default: 0] += $1.decode("n") as Int }
  }

  /// Deletes the rows that have a cell for which `condition` holds, and returns how many.
  @discardableResult
  func delete(where condition: String, _ values: [SQLValue] = []) throws -> Int {
    try openHomes.reduce(0) { count, home in
      let table = home.qualify(Self.name)
      let rows = "FROM \(table) WHERE id IN (SELECT id FROM \(table) WHERE \(condition))"
      let found = try connection.translatingErrors {
        try connection.sqlite.value(Int.self, "SELECT count(*) \(rows) AND col IS NULL", values)
          ?? 0
      }
      if found > 0 {
        try connection.translatingErrors { try connection.sqlite.run("DELETE \(rows)", values) }
      }
      return count + found
    }
  }

  func setReason(of row: SetAsideRow, to reason: String) throws {
    try connection.runInternal(
      "UPDATE \(row.home.qualify(Self.name)) SET value = ? WHERE id = ? AND col IS NULL",
      [.text(reason), .integer(row.id)])
  }

  func rename(column old: Name, of table: Name, to new: Name) throws {
    for home in openHomes {
      try connection.runInternal(
        "UPDATE \(home.qualify(Self.name)) SET col = ? WHERE tbl = ? AND col = ?",
        [new, table, old].map { .text($0.description) })
    }
  }
}
