import TestSupport
import Testing

/// Applies the same random migrations and statements to a vault, with tables in random classes, and
/// to one plain database.
@Suite struct MigrationComparisonTests {
  @Test(arguments: 0..<(environmentValue("COFFER_SEEDS").flatMap { Int($0) } ?? 10))
  func vaultAgreesWithPlainSQLite(seed: Int) async throws {
    let fixture = try await Fixture(configuration: .with { _ in })
    let plain = try Connection.inMemory()
    var random = RandomMigrations(generator: SeededGenerator(seed), plain: plain)
    var (history, outcomes) = ("", Set<String>())

    for round in 0..<12 {
      let migration = try random.migration(isFirst: round == 0)
      history += "\n-- migration\n" + migration
      let expected = try Self.migrate(plain, migration)
      try #require(
        await failure { try await fixture.migrate(migration) }?.code == expected, "\(history)")
      for _ in 0..<25 {
        let sql = try random.statement()
        history += "\n\(sql);"
        let expected = failureNow { try plain.run(sql) }?.code
        outcomes.insert(expected?.description ?? "ok")
        let actual = await failure {
          try await fixture.vault.write { db in
            try db.declassify(reason: "test") {
              try db.execute(seed % 2 == 0 ? SQL(raw: sql) : SQL(binding: sql))
            }
          }
        }
        try #require(actual?.code == expected, "\(history)")
      }
      for query in try random.dumps() {
        try #require(
          try await fixture.vault.lines(query) == plain.rows(query).map(\.line),
          "\(query)\(history)")
      }
    }
    #expect(outcomes.isSuperset(of: ["ok", "constraint"]))
  }

  /// As SQLite's manual says to: keys off, one transaction, and a check before the commit.
  static func migrate(_ plain: Connection, _ script: String) throws -> CofferError.Code? {
    try plain.runScript("PRAGMA foreign_keys = OFF; BEGIN")
    let error = failureNow {
      try plain.runScript(script)
      if try !plain.rows("PRAGMA foreign_key_check").isEmpty { throw CofferError(.constraint, "") }
    }
    try plain.runScript("\(error == nil ? "COMMIT" : "ROLLBACK"); PRAGMA foreign_keys = ON")
    return error?.code
  }
}

private struct RandomMigrations {
  var generator: SeededGenerator
  /// It shows what there is to choose from.
  let plain: Connection
  var serial = 0

  init(generator: SeededGenerator, plain: Connection) {
    (self.generator, self.plain) = (generator, plain)
  }

  func tables() throws -> [String] {
    try plain.rows("SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 't%'").map(
      \.line)
  }

  func columns(of table: String) throws -> [String] {
    try plain.rows("SELECT name FROM pragma_table_info('\(table)')").map(\.line)
  }

  func dumps() throws -> [String] {
    try [
      "SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite%' ORDER BY 2"
    ]
      + tables().flatMap {
        ["SELECT * FROM \($0) ORDER BY id", "SELECT * FROM pragma_foreign_key_list('\($0)')"]
      }
  }

  mutating func migration(isFirst: Bool) throws -> String {
    guard !isFirst else {
      return (0..<3).map { create("t\($0)x", parents: (0..<$0).map { "t\($0)x" }) }.joined(
        separator: "\n")
    }
    let tables = try tables()
    let table = generator.pick(tables)
    let column = try generator.pick(columns(of: table).dropFirst() + ["absent"])
    serial += 1
    switch generator.below(11) {
    case 0: return create("t\(serial)", parents: tables)
    case 1: return "ALTER TABLE \(table) RENAME TO t\(serial);"
    case 2: return "ALTER TABLE \(table) RENAME \(column) TO c\(serial);"
    case 3:
      return "ALTER TABLE \(table) ADD c\(serial) \(reference(to: tables.prefix { $0 != table }));"
    case 4: return "ALTER TABLE \(table) DROP \(column);"
    case 5:
      return "CREATE \(generator.pick(["", "UNIQUE"])) INDEX i\(serial) ON \(table) (\(column));"
    case 6: return "-- coffer:reclassify \(table) \(place())\n-- coffer:retain forever\n"
    case 7: return "-- coffer:declassify test\n\(try statement());"
    case 8:
      let other = generator.pick(tables)
      return
        "-- coffer:declassify test\nCREATE TRIGGER g\(serial) AFTER INSERT ON \(table) BEGIN UPDATE \(other) SET id = id + 20 WHERE id = NEW.id + 1; END;"
    case 9:
      return
        "CREATE VIEW v\(serial) AS SELECT a.id FROM \(table) AS a JOIN \(generator.pick(tables)) USING (id);"
    default:
      let definition =
        try plain.value(
          String.self,
          "SELECT substr(sql, instr(sql, '(')) FROM sqlite_schema WHERE name = '\(table)'") ?? ""
      return """
        -- coffer:class highly-sensitive
        -- coffer:retain forever
        CREATE TABLE rebuilt \(definition);
        INSERT INTO rebuilt SELECT * FROM \(table) WHERE id != \(generator.below(9));
        DROP TABLE \(table);
        ALTER TABLE rebuilt RENAME TO \(table);
        """
    }
  }

  mutating func statement() throws -> String {
    let table = generator.pick(try tables())
    let columns = try columns(of: table)
    switch generator.below(6) {
    case 0...3:
      return
        "INSERT INTO \(table) VALUES (\(columns.map { value(mayBeNull: $0 != "id") }.joined(separator: ", ")))"
    case 4:
      return
        "UPDATE \(table) SET \(generator.pick(columns)) = \(value(mayBeNull: false)) WHERE id = \(value(mayBeNull: false))"
    default: return "DELETE FROM \(table) WHERE id = \(value(mayBeNull: false))"
    }
  }

  private mutating func create(_ name: String, parents: [String]) -> String {
    let place = place().split(separator: " ")
    return """
      -- coffer:class \(place[0])
      -- coffer:protection \(place[1])
      -- coffer:retain forever
      CREATE TABLE \(name) (id INTEGER PRIMARY KEY, a \(reference(to: parents[...])), b \(generator.pick(["", "UNIQUE", "CHECK (b != 3)", "NOT NULL"])));
      """
  }

  private mutating func reference(to parents: ArraySlice<String>) -> String {
    guard !parents.isEmpty else { return "INTEGER" }
    let actions = ["NO ACTION", "CASCADE", "SET NULL", "RESTRICT"]
    return
      "INTEGER REFERENCES \(generator.pick(Array(parents))) ON DELETE \(generator.pick(actions)) ON UPDATE \(generator.pick(actions))"
  }

  private mutating func place() -> String {
    generator.pick([
      "consumer-grade none", "consumer-grade until-first-unlock", "sensitive complete",
      "sensitive complete-unless-open", "highly-sensitive complete",
    ])
  }

  private mutating func value(mayBeNull: Bool) -> String {
    mayBeNull && generator.below(3) == 0 ? "NULL" : String(1 + generator.below(7))
  }
}
