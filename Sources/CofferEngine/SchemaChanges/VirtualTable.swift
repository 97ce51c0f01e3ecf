import CofferCore
import CofferSQL

/// A full-text index or an R-tree in one file, with the shadow tables in which SQLite stores it.
/// Shadow tables are named by their suffix.
struct VirtualTable {
  let module: String
  private let name: Name
  private let file: String
  private let sqlite: Connection

  init(_ name: Name, module: String, in file: String, on sqlite: Connection) {
    self.name = name
    self.module = module
    self.file = file
    self.sqlite = sqlite
  }

  var qualified: String { "\(file).\(name.quoted)" }

  /// Those that a full-text index may have, but for that of its text.
  var indexShadows: [String] {
    module == "fts5"
      ? ["config", "data", "idx", "docsize"] : ["segments", "segdir", "docsize", "stat"]
  }

  func shadow(_ suffix: String) -> String { "\(file).\(Name("\(name)_\(suffix)").quoted)" }

  func has(_ suffix: String) throws -> Bool {
    try !sqlite.rows(
      "SELECT 1 FROM pragma_table_list(?) WHERE schema = ? AND type = 'shadow'",
      [.text("\(name)_\(suffix)"), .text(file)]
    ).isEmpty
  }

  /// What a copy of a row has to carry, quoted.
  func rowColumns() throws -> [String] {
    let visible = try columns(hidden: false)
    switch module {
    case "rtree", "rtree_i32": return visible
    // The last hidden column is the language.
    case "fts3", "fts4": return try ["docid"] + visible + columns(hidden: true).suffix(1)
    default: return ["rowid"] + visible
    }
  }

  /// False if its content table is gone or lacks a column, or if it needs a function that is not there.
  func canReadRows() throws -> Bool {
    do {
      _ = try sqlite.rows("SELECT * FROM \(qualified) LIMIT 1")
      return true
    } catch let error as CofferError where error.code == .sql {
      return false
    }
  }

  /// Whether it has FTS5's `contentless_delete`, which shows in a column of its own.
  func deletesByRowID() throws -> Bool {
    try columns(of: "\(name)_docsize", hidden: false).contains(Name("origin").quoted)
  }

  func command(_ command: String) throws {
    try sqlite.run("INSERT INTO \(qualified) (\(name.quoted)) VALUES (?)", [.text(command)])
  }

  /// Copies shadow tables, row for row. `other` has the same definition, and may be on another connection.
  func replace(_ suffixes: [String], withThoseOf other: VirtualTable) throws {
    for suffix in suffixes where try has(suffix) && other.has(suffix) {
      try sqlite.run("DELETE FROM \(shadow(suffix))")
      let places = try columns(of: "\(name)_\(suffix)", hidden: false).map { _ in "?" }
      let rows = try other.sqlite.prepare("SELECT * FROM \(other.shadow(suffix))")
      defer { rows.finalize() }
      let insert = try sqlite.prepare(
        "INSERT INTO \(shadow(suffix)) VALUES (\(places.joined(separator: ", ")))")
      defer { insert.finalize() }
      while try rows.step() {
        try insert.bind(rowOf: rows)
        _ = try insert.step()
        insert.reset()
      }
    }
  }

  /// Merges a full-text index into one segment that has no deleted words.
  ///
  /// FTS5 leaves a lone segment as it is, and that can have some. So a row is added for a while, to
  /// make a second one.
  func mergeAll(deletingByRowID: Bool) throws {
    guard module == "fts5" else { return try command("optimize") }
    let totals = try sqlite.rows("SELECT block FROM \(shadow("data")) WHERE id = 1").flatMap(
      \.values)
    let columns = try rowColumns()
    let filler =
      [.integer(.random(in: .min ..< .min / 2))]
      + columns.dropFirst().map { _ in SQLValue.text("filler 0123") }
    let list = columns.joined(separator: ", ")
    let places = columns.map { _ in "?" }.joined(separator: ", ")

    try sqlite.run("INSERT INTO \(qualified) (\(list)) VALUES (\(places))", filler)
    try command("optimize")
    if deletingByRowID {
      try sqlite.run("DELETE FROM \(qualified) WHERE rowid = ?", [filler[0]])
    } else {
      try sqlite.run(
        "INSERT INTO \(qualified) (\(name.quoted), \(list)) VALUES ('delete', \(places))", filler)
    }
    try command("optimize")
    // Ranking uses the totals, and a deletion by rowid does not take the row out of them.
    try sqlite.run("UPDATE \(shadow("data")) SET block = ? WHERE id = 1", totals)
  }

  private func columns(of table: String? = nil, hidden: Bool) throws -> [String] {
    try sqlite.rows(
      "SELECT name FROM pragma_table_xinfo(?, ?) WHERE hidden = ? ORDER BY cid",
      [.text(table ?? name.description), .text(file), hidden.sqlValue]
    ).map { Name(try $0.decode("name")).quoted }
  }
}
