import CofferCore
import CofferSQL

/// What an object's definition says of it.
extension Catalog.Object {
  /// From a row of `sqlite_schema`.
  package init(_ row: Row) throws {
    let sql: String? = try row.decode("sql")
    guard let type = ObjectType(rawValue: try row.decode("type")) else {
      throw CofferError(.damaged, "The schema has an object of an unknown type.")
    }
    self.init(
      type: type, name: Name(try row.decode("name")), table: Name(try row.decode("tbl_name")),
      sql: sql, compartment: nil, isImplied: sql == nil)
  }

  package var isVirtualTable: Bool {
    type == .table && sql?.folded.hasPrefix("create virtual") == true
  }

  package var isFullTextIndex: Bool {
    guard isVirtualTable, let text = sql.map(SQLText.init), let head = SchemaStatement(text) else {
      return false
    }
    return text.is(head.nameSpan.upperBound + 1, anyOf: "fts3", "fts4", "fts5")
  }

  /// The table whose text or terms a full-text table shows: SQLite looks for it in the same file.
  package var contentTable: Name? { content == "" ? nil : content }

  package var isContentless: Bool { content == "" }

  private var content: Name? {
    guard isVirtualTable, let text = sql.map(SQLText.init), let head = SchemaStatement(text)
    else { return nil }
    let module = head.nameSpan.upperBound + 1
    let arguments = text.items(inGroupAt: module + 1)
    if text.is(module, anyOf: "fts5vocab", "fts4aux") {
      return arguments.first.flatMap { text.name(at: $0.lowerBound) }
    }
    return arguments.first { text.has(at: $0.lowerBound, "content", "=") }
      .flatMap { text.name(at: $0.lowerBound + 2) }
  }

  /// Whether this is a table with `AUTOINCREMENT`.
  package var countsRows: Bool {
    guard type == .table, let sql, sql.holds(word: "autoincrement")
    else { return false }
    let text = SQLText(sql)
    return text.tokens.indices.contains { text.is($0, "autoincrement") }
  }
}
