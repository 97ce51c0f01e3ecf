import CofferCore
import CofferSQL
import CofferSchema

/// The pages of one table and of its indexes that have stale copies of cells, each known by a row that lies on it.
///
/// SQLite has no call that reads or writes a page. But the cache shows which pages a cursor stands on, and every
/// commit clears the pages that it writes. So deleting such a row, and undoing that at once, clears its page.
struct Remnants: Sendable {
  private static let savepoint: String = Name.reservedPrefix + "scrub"
  private static let batch: Int = 16

  private let table: TableInFile
  private let identity: [Name]
  /// The identity of a row for each page.
  private(set) var rows: [[SQLValue]] = []
  /// Whether there is a page that no row leads to, such as the root of an empty index.
  private(set) var isBeyondReach: Bool = false

  /// Reads every page of the table and its indexes. There are none if a migration has dropped or moved it.
  init(of table: TableInFile, on connection: VaultConnection) throws {
    self.table = table
    try connection.requireAttached(table.home)
    let trees = try connection.runInternal(
      "SELECT type, name, rootpage, sql FROM \(table.home.schemaName).sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND rootpage > 0",
      [.text(table.name.description)])
    guard !trees.isEmpty else {
      identity = []
      return
    }
    let shape = try TableShape(table.name, on: connection.sqlite)
    identity = shape.rowIDName.map { [$0] } ?? (shape.hasRowID ? [] : shape.primaryKey)
    guard !identity.isEmpty, let cache = connection.cache(of: table.home) else {
      isBeyondReach = true
      return
    }
    for tree in trees {
      let query =
        "SELECT \(columns) FROM \(table.home.qualify(table.name)) \(try walk(tree, of: shape, on: connection))"
      let statement: Statement
      do {
        statement = try connection.sqlite.prepare(query)
      } catch let error as CofferError where error.code == .sql {
        // SQLite simplifies some conditions away, and then cannot tell that a partial index has the rows.
        isBeyondReach = true
        return
      }
      try connection.translatingErrors {
        try scan(statement, root: UInt32(clamping: tree.decode("rootpage") as Int), in: cache)
      }
      try connection.checkPages()
    }
  }

  /// Clears the pages of the next few rows, as of the commit. Returns whether there are more. No row changes.
  func clearSome(from position: inout Int, on connection: VaultConnection) throws -> Bool {
    try connection.requireAttached(table.home)
    let batch = rows[position...].prefix(Self.batch)
    let matches = identity.map { "\($0.quoted) = ?" }.joined(separator: " AND ")
    try connection.sqlite.cached("SAVEPOINT \(Self.savepoint)").run()
    for row in batch {
      try connection.runInternal(
        "DELETE FROM \(table.home.qualify(table.name)) WHERE \(matches)", row)
    }
    try connection.abandon(savepoint: Self.savepoint)
    position = batch.endIndex
    return position < rows.count
  }

  private var columns: String { identity.map(\.quoted).joined(separator: ", ") }

  /// The clause that makes a query go through one tree, which is a row of `sqlite_schema`.
  private func walk(_ tree: Row, of shape: TableShape, on connection: VaultConnection) throws
    -> String
  {
    guard try tree.decode("type") == "index" else {
      guard !shape.hasRowID else { return "NOT INDEXED" }
      let key = try connection.sqlite.value(
        String.self, "SELECT name FROM pragma_index_list(?, ?) WHERE origin = 'pk'",
        [.text(table.name.description), .text(table.home.schemaName)])
      return "INDEXED BY \((key ?? "").quotedName)"
    }
    let sql = SQLText(try tree.decode("sql") as String? ?? "")
    let condition = sql.topLevel(sql.tokens.indices).first { sql.is($0, "where") }.map {
      sql.text($0..<sql.tokens.count)
    }
    return "INDEXED BY \((try tree.decode("name") as String).quotedName) \(condition ?? "")"
  }

  private mutating func scan(_ statement: Statement, root: UInt32, in cache: PageCache) throws {
    var found: Set<UInt32> = []
    var reached: Set<UInt32> = []
    var current: UInt32?
    while try statement.step() {
      // An entry of an index lies on an inner page when the cursor stands on none below it.
      guard case let page = cache.lastPinnedPage, page != exchange(&current, with: page) else {
        continue
      }
      found.formUnion(cache.pinnedPages.filter(cache.hasRemnants))
      if found.contains(page), reached.insert(page).inserted { rows.append(statement.row.values) }
    }
    if found != reached || current == nil && cache.hasRemnants(page: root) { isBeyondReach = true }
  }
}
