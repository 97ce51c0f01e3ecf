import TestSupport
import Testing

/// Runs the same random statements on a vault and on one plain database.
@Suite struct ForeignKeyComparisonTests {
  static let seeds = 0..<(environmentValue("COFFER_SEEDS").flatMap { Int($0) } ?? 30)

  @Test(arguments: seeds)
  func vaultAgreesWithPlainSQLite(seed: Int) async throws {
    var random = RandomSQL(seed: seed)
    let schema = random.schema()
    let fixture = try await Fixture(schema: schema)
    let plain = try Connection.inMemory()
    try plain.runScript("PRAGMA foreign_keys = ON;" + schema)
    var history = schema

    for _ in 0..<80 {
      let statements = (0...random.generator.below(3)).map { _ in random.statement() }
      history += "\nBEGIN; " + statements.joined(separator: "; ") + "; COMMIT;"
      // A failed statement can leave SQLite's count of deferred violations wrong, unless a
      // savepoint is rolled back. So rows are compared first, and then one is.
      let dump = random.dump
      try plain.run("BEGIN")
      var expected: [String] = []
      for sql in statements {
        try plain.run("SAVEPOINT s")
        let error = failureNow { try plain.run(sql) }
        expected += try ["\(error?.code.description ?? "ok")"] + plain.rows(dump).map(\.line)
        if error != nil { try plain.run("ROLLBACK TO s") }
      }
      expected.append(failureNow { try plain.run("COMMIT") }?.code.description ?? "ok")
      if plain.isInTransaction { try plain.run("ROLLBACK") }

      let actual = Recorder<String>()
      let commit = await failure {
        try await fixture.vault.write { db in
          for sql in statements {
            try db.execute("SAVEPOINT s")
            let error = failureNow {
              try db.execute(seed % 2 == 0 ? SQL(raw: sql) : SQL(binding: sql))
            }
            actual.add(error?.code.description ?? "ok")
            for row in try db.fetchAll(SQL(raw: dump)) { actual.add(row.line) }
            if error != nil { try db.execute("ROLLBACK TO s") }
          }
        }
      }
      try #require(actual.values + [commit?.code.description ?? "ok"] == expected, "\(history)")
      try #require(
        try await fixture.vault.lines(random.dump) == plain.rows(random.dump).map(\.line),
        "\(history)")
    }
  }
}

struct RandomSQL {
  var generator: SeededGenerator
  let tables = ["t0", "t1", "t2", "t3"]

  /// SQLite 3.46 lets `REPLACE` write an orphan into a table that is on a cycle of keys with
  /// `SET NULL`. So each schema does without one of the three.
  enum Omission: CaseIterable { case cycles, setNull, replace }
  let omitted: Omission

  init(seed: Int) {
    generator = SeededGenerator(seed)
    omitted = Omission.allCases[seed % 3]
  }

  var dump: String {
    tables.map { "SELECT '\($0)', id, quote(code), quote(a), quote(b), extra FROM \($0)" }
      .joined(separator: " UNION ALL ") + " ORDER BY 1, 2"
  }

  mutating func schema() -> String {
    tables.indices.map { index in
      """
      -- coffer:class \(generator.pick(Classification.allCases))
      -- coffer:protection \(generator.pick(["complete", "complete-unless-open"]))
      -- coffer:retain forever
      CREATE TABLE t\(index) (
        id INTEGER PRIMARY KEY,
        code TEXT \(generator.pick(["", "COLLATE NOCASE"])) UNIQUE,
        a \(generator.pick(["INTEGER", "", "TEXT"])) DEFAULT 1 \(reference(from: index, "")),
        b TEXT, extra INTEGER,
        UNIQUE (id, code),
        \(generator.below(3) == 0 ? "FOREIGN KEY (extra, b) " + reference(from: index, "(id, code)") : "CONSTRAINT k FOREIGN KEY (b) " + reference(from: index, "(code)"))
      ) \(generator.pick(["", "", "WITHOUT ROWID"]));
      \(generator.pick(["", "", "CREATE UNIQUE INDEX i\(index) ON t\(index) (extra % 3 DESC) WHERE extra > 2;"]))
      """
    }.joined(separator: "\n")
  }

  private mutating func reference(from child: Int, _ columns: String) -> String {
    let parent = generator.below(omitted == .cycles ? max(1, child) : tables.count)
    let setsNull = omitted != .setNull && parent != child
    let actions =
      ["NO ACTION", "CASCADE", "CASCADE", "SET DEFAULT", "RESTRICT"]
      + (setsNull ? ["SET NULL"] : [])
    return "REFERENCES t\(parent) \(columns) ON DELETE \(generator.pick(actions)) "
      + "ON UPDATE \(generator.pick(actions)) \(generator.pick(["", "", "DEFERRABLE INITIALLY DEFERRED"]))"
  }

  mutating func statement() -> String {
    let table = generator.pick(tables)
    let conflict = generator.pick([
      "", "", "", omitted == .replace ? "" : "OR REPLACE", "OR IGNORE", "OR FAIL",
    ])
    switch generator.below(10) {
    case 0...4:
      let rows = (0...generator.below(2)).map { _ in
        "(\(id()), \(code()), \(maybe(id())), \(maybe(code())), \(maybe(id())))"
      }
      let upsert = generator.below(6) == 0 ? " ON CONFLICT (id) DO UPDATE SET \(assignment())" : ""
      return "INSERT \(conflict) INTO \(table) VALUES \(rows.joined(separator: ", "))\(upsert)"
    case 5...8:
      return "UPDATE \(conflict) \(table) SET \(assignment()) WHERE \(condition())"
    default:
      return "DELETE FROM \(table) WHERE \(condition())"
    }
  }

  private mutating func assignment() -> String {
    generator.pick([
      "id = \(id())", "code = \(code())", "a = \(id())", "a = \(id())", "b = \(code())",
      "extra = \(id())",
    ])
  }

  private mutating func condition() -> String {
    generator.pick(["id = \(id())", "id = \(id())", "id > \(id())"])
  }
  private mutating func id() -> String { String(1 + generator.below(5)) }
  private mutating func code() -> String {
    generator.pick(["'p'", "'P'", "'q'", "'r'", "'s'", "1"])
  }
  private mutating func maybe(_ value: String) -> String {
    generator.below(3) == 0 ? value : "NULL"
  }
}
