import CofferCore
import CofferSQL

/// Describes foreign keys from a database that has the whole schema in one file.
package struct ForeignKeyReader {
  package let database: Connection

  package init(database: Connection) { self.database = database }

  /// The keys of `table` whose parent `isElsewhere`. The schema has passed `foreign_key_check`.
  package func keys(of table: Catalog.Object, whoseParent isElsewhere: (Name) -> Bool) throws
    -> [ForeignKey]
  {
    let rows = try database.rows(
      "SELECT * FROM pragma_foreign_key_list(?) ORDER BY id, seq", [.text(table.name.description)])
    let byID = try Dictionary(grouping: rows) { try $0.decode("id", as: Int.self) }
    // SQLite numbers a table's keys from the last to the first.
    return try ReferenceClauses(table.sql ?? "").clauses.reversed().enumerated()
      .filter { isElsewhere($1.parent) }
      .map { try key(of: table.name, clause: $1, rows: byID[$0] ?? []) }
  }

  private func key(of child: Name, clause: ReferenceClauses.Clause, rows: [Row]) throws
    -> ForeignKey
  {
    let childShape = try TableShape(child, on: database)
    let parentShape = try TableShape(clause.parent, on: database)
    let columns = try rows.enumerated().map { position, row in
      let from = Name(try row.decode("from"))
      let implied = parentShape.primaryKey.dropFirst(position).first
      guard let to = try row.decode("to", as: String?.self).map({ Name($0) }) ?? implied else {
        throw CofferError(.sql, "Foreign key mismatch: \(child) refers to \(clause.parent).")
      }
      let declared = try database.declaration(of: to, in: clause.parent)
      return ForeignKey.Column(
        child: from, parent: to, affinity: Self.affinity(of: declared.type),
        collation: Name(declared.collation), childDefault: childShape[from]?.defaultSQL)
    }
    func action(_ column: String) throws -> ForeignKey.Action {
      try rows.first.flatMap { ForeignKey.Action(rawValue: try $0.decode(column)) } ?? .noAction
    }
    return ForeignKey(
      child: child, parent: clause.parent, columns: columns, onDelete: try action("on_delete"),
      onUpdate: try action("on_update"), isDeferred: clause.isDeferred,
      isGenerated: columns.contains {
        childShape[$0.child]?.isGenerated == true || parentShape[$0.parent]?.isGenerated == true
      }, parentConflicts: try conflicts(in: parentShape))
  }

  private func conflicts(in table: TableShape) throws -> [String] {
    let indexes = try database.rows(
      """
      SELECT l.name, s.sql FROM pragma_index_list(?) AS l LEFT JOIN sqlite_schema AS s
      ON s.name = l.name AND s.type = 'index' WHERE l."unique"
      """, [.text(table.name.description)])
    let byRowID = table.rowIDName.map { ["\($0.quoted) = NEW.\($0.quoted)"] } ?? []
    return try byRowID
      + indexes.map { index in
        try conflict(
          in: table, index: index.values[0], sql: SQLText(index.decode("sql") as String? ?? ""))
      }
  }

  private func conflict(in table: TableShape, index: SQLValue, sql: SQLText) throws -> String {
    let opening = sql.tokens.indices.first { sql.is($0, "(") }
    let items = opening.map(sql.items(inGroupAt:)) ?? []
    let parts = try database.rows(
      "SELECT name, coll FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno", [index])
    var conditions = try parts.enumerated().map { position, part in
      let collation = "COLLATE " + Name(try part.decode("coll")).quoted
      if let column = try part.decode("name", as: String?.self)?.quotedName {
        return "\(column) = NEW.\(column) \(collation)"
      }
      let item = items[position]
      let expression = sql.text(
        sql.is(item.upperBound - 1, anyOf: "asc", "desc") ? item.dropLast() : item)
      let newRow = table.columns.map { "NEW.\($0.name.quoted) AS \($0.name.quoted)" }
      return "(\(expression)) = (SELECT \(expression) FROM "
        + "(SELECT \(newRow.joined(separator: ", ")))) \(collation)"
    }
    if let end = opening.map(sql.endOfGroup(at:)), sql.is(end, "where") {
      conditions.append("(\(sql.text(end + 1..<sql.tokens.count)))")
    }
    return conditions.joined(separator: " AND ")
  }

  /// `ANY` gets no affinity, which in a table that is not `STRICT` loses only conversions that the
  /// stored key has already been through.
  private static func affinity(of declaredType: String) -> String {
    let affinity = Affinity(declared: declaredType)
    return (affinity == .untyped ? .blob : affinity).rawValue.uppercased()
  }
}
