import CofferCore
import CofferSQL
import CofferSchema

/// Making many temporary objects at once. One by one, SQLite's cost for each grows with those that it has.
extension Connection {
  /// A view or a trigger is only a row of the schema, and SQLite reads many rows in linear time.
  func defineInBulk(_ definitions: [String]) throws {
    var rows: [[SQLValue]] = []
    for definition in definitions {
      let text = SQLText(definition)
      guard let head = SchemaStatement(text), head.type == .view || head.type == .trigger else {
        try run(definition)
        continue
      }
      // A name with a schema is malformed in such a row.
      let stored = text.replacing([
        (
          0..<head.nameSpan.upperBound,
          "CREATE \(head.type.rawValue.uppercased()) \(head.name.quoted)"
        )
      ])
      rows.append(
        [head.type.rawValue, head.name.description, (head.table ?? head.name).description, stored]
          .map(SQLValue.text))
    }
    let version = try temporarySchemaVersion()
    // The caller's next statement may ask for `last_insert_rowid()`.
    let lastRowID = lastInsertedRowID
    defer { lastInsertedRowID = lastRowID }
    try withoutDefences {
      try run("PRAGMA writable_schema = ON")
      let insert = try prepare("INSERT INTO sqlite_temp_schema VALUES (?, ?, ?, 0, ?)")
      for row in rows { try insert.run(row) }
      try run("PRAGMA temp.schema_version = \(version + 1)")
    }
    try rereadSchemas()
  }

  func rereadSchemas() throws {
    // A full-text index is connected afresh, so it must first write out what it has in memory.
    try run("SAVEPOINT \(Name.reservedPrefix)flush")
    try run("RELEASE \(Name.reservedPrefix)flush")
    try run("PRAGMA writable_schema = RESET")
    try run("SELECT 1 FROM sqlite_temp_schema LIMIT 1")
  }

  func temporarySchemaVersion() throws -> Int32 {
    try value(Int32.self, "PRAGMA temp.schema_version") ?? 0
  }
}
