/// The views and triggers that make several files one namespace.
///
/// SQLite stores no object that reaches into another file, but a temporary one may.
struct SpanningObjects {
  /// Stands in for `sqlite_schema`, and lists closed tables too.
  static let schemaView: Name = Name(Schema.reservedPrefix + "schema")
  /// Stands in for `sqlite_sequence`, of which each file has its own.
  static let sequenceView: Name = Name(Schema.reservedPrefix + "sequence")
  /// What statements have asked to change in `sequenceView`.
  static let sequenceEdits: Name = Name(Schema.reservedPrefix + "sequence_edits")

  let schema: Schema
  let attached: [Compartment]

  /// Views count as open: using one fails at the closed table inside it.
  func isOpen(_ table: Name) -> Bool {
    schema.compartment(of: table).map(attached.contains) ?? true
  }

  var views: [String] {
    let fields = ["type", "name", "table"].map { "value ->> '\($0)'" }.joined(separator: ", ")
    return [
      """
      CREATE TEMP VIEW \(Self.schemaView) (type, name, tbl_name, rootpage, sql) AS
      SELECT \(fields), 0, value ->> 'sql'
      FROM main.\(CompartmentFile.identityTable), json_each(catalog, '$.objects')
      """,
      "CREATE TEMP VIEW \(Self.sequenceView) (name, seq) AS \(sequences)",
    ] + temporary(.view)
  }

  var triggers: [String] {
    let edits = [("INSERT", "NULL, NEW.name, NEW.seq"), ("UPDATE", "OLD.name, NEW.name, NEW.seq")]
    return ["CREATE TEMP TABLE \(Self.sequenceEdits) (old_name, name, seq)"]
      + (edits + [("DELETE", "OLD.name, NULL, NULL")]).map { event, values in
        """
        CREATE TEMP TRIGGER \(Self.sequenceView)_\(event) INSTEAD OF \(event) ON \(Self.sequenceView)
        BEGIN INSERT INTO \(Self.sequenceEdits) VALUES (\(values)); END
        """
      } + temporary(.trigger)
  }

  /// Carries out the edits that a statement made to `sequenceView`.
  static func applySequenceEdits(on connection: VaultConnection) throws {
    let sqlite = connection.sqlite
    for edit in try sqlite.rows("SELECT * FROM temp.\(sequenceEdits) ORDER BY rowid") {
      for (position, value) in edit.values.prefix(2).enumerated() {
        guard case .text(let name) = value, let table = connection.schema[Name(name)],
          table.countsRows, let compartment = table.compartment
        else { continue }
        let sequence = compartment.qualify("sqlite_sequence")
        try sqlite.run("DELETE FROM \(sequence) WHERE name = ?", [value])
        guard position == 1 else { continue }
        try sqlite.run("INSERT INTO \(sequence) VALUES (?, ?)", [value, edit.values[2]])
      }
    }
    try sqlite.run("DELETE FROM temp.\(sequenceEdits)")
  }

  /// The definition of a view or trigger, under the name that `place` gives it.
  func definition(of object: Catalog.Object, place: String) -> String? {
    guard let sql = object.sql.map(SQLText.init), let head = SchemaStatement(sql) else {
      return nil
    }
    let renamed = sql.replacing([(head.nameSpan, "\(place).\(object.name.quoted)")])
    return Namespace.rewrite(SQLText(renamed), schema: schema, from: head.nameSpan.lowerBound + 3)
  }

  private func temporary(_ type: ObjectType) -> [String] {
    schema.catalog.objects
      .filter { $0.type == type && $0.compartment == nil && isOpen($0.table) }
      .compactMap { definition(of: $0, place: "temp") }
  }

  /// Names a closed table on purpose, so that the answer is "locked" and not "no such row".
  private var sequences: String {
    let tables = Dictionary(
      grouping: schema.catalog.objects.filter(\.countsRows), by: \.compartment)
    let parts = Compartment.all.compactMap { compartment in
      tables[compartment]?.first.map { table in
        attached.contains(compartment)
          ? "SELECT name, seq FROM \(compartment.qualify("sqlite_sequence"))"
          : "SELECT NULL, NULL FROM \(table.name.quoted)"
      }
    }
    return parts.isEmpty ? "SELECT NULL, NULL WHERE 0" : parts.joined(separator: " UNION ALL ")
  }
}

extension Catalog.Object {
  /// Whether this is a table with `AUTOINCREMENT`.
  var countsRows: Bool {
    guard type == .table, let sql, sql.holds(word: "autoincrement")
    else { return false }
    let text = SQLText(sql)
    return text.tokens.indices.contains { text.is($0, "autoincrement") }
  }
}

/// Adapts SQL that was written for one file.
enum Namespace {
  /// Drops `main.` before the vault's tables, and redirects SQLite's own tables to their stand-ins.
  static func rewrite(_ sql: SQLText, schema: Schema, from start: Int = 0) -> String {
    var edits: [(span: Range<Int>, text: String)] = []
    for index in sql.tokens.indices.dropFirst(start) {
      let kind = sql.tokens[index].kind
      guard kind == .word || kind == .quotedName else { continue }
      let isQualified = sql.is(index - 1, ".")
      guard !isQualified || (index - 2 >= start && sql.name(at: index - 2) == "main"),
        let name = sql.name(at: index)
      else { continue }
      let span = (isQualified ? index - 2 : index)..<index + 1
      guard span.lowerBound >= edits.last?.span.upperBound ?? 0 else { continue }
      if name == "sqlite_master" || name == "sqlite_schema" {
        edits.append((span, SpanningObjects.schemaView.description))
      } else if name == "sqlite_sequence" {
        edits.append((span, SpanningObjects.sequenceView.description))
      } else if isQualified && (schema[name] != nil || sql.is(0, "pragma")) {
        edits.append((span, sql.text(index..<index + 1)))
      }
    }
    return sql.replacing(edits)
  }
}
