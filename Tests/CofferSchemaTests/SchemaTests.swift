import Foundation
import TestSupport
import Testing

@testable import CofferSchema

/// Runs each step on a vault and on one plain database, and expects the same outcome and rows.
func expectSameAsSQLite(
  schema: String, steps: [String], query: String, sourceLocation: SourceLocation = #_sourceLocation
) async throws {
  let fixture = try await Fixture(schema: classed(schema))
  let plain = try Connection.inMemory()
  try plain.runScript(classed(schema) + "; PRAGMA foreign_keys = ON")
  for step in steps {
    let expected = failureNow { try plain.runScript("BEGIN; \(step); COMMIT") }
    if plain.isInTransaction { try plain.run("ROLLBACK") }
    let actual = await failure { try await fixture.vault.execute(step) }
    #expect(
      actual?.code == expected?.code, "\(step): \(actual?.message ?? "")",
      sourceLocation: sourceLocation)
    #expect(
      try await fixture.vault.lines(query) == plain.rows(query).map(\.line), "\(step)",
      sourceLocation: sourceLocation)
  }
}

@Suite struct ForeignKeyTests {
  static let actions = ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"]

  @Test(arguments: actions, ["", "DEFERRABLE INITIALLY DEFERRED"])
  func actionsAndReplace(action: String, deferral: String) async throws {
    let refill =
      "DELETE FROM c; DELETE FROM p; INSERT INTO p VALUES (1, 'a'), (2, 'b'), (9, 'z'); INSERT INTO c VALUES (1), (2)"
    try await expectSameAsSQLite(
      schema: """
        @middle CREATE TABLE p (id INTEGER PRIMARY KEY, u TEXT UNIQUE);
        @high CREATE TABLE c (p DEFAULT 9 REFERENCES p ON DELETE \(action) ON UPDATE \(action) \(deferral))
        """,
      steps: [
        "INSERT INTO c VALUES (5)", "INSERT INTO c VALUES (NULL), ('2')",
        "INSERT INTO c VALUES (5); INSERT INTO p VALUES (5, 'e')",
        "DELETE FROM p WHERE id = 1", "UPDATE p SET id = 3 WHERE id = 1",
        "UPDATE p SET rowid = 3 WHERE id = 1", "DELETE FROM p",
        "REPLACE INTO p VALUES (1, 'n')", "REPLACE INTO p VALUES (7, 'a')",
        "UPDATE OR REPLACE p SET u = 'a' WHERE id = 2",
        "UPDATE OR REPLACE p SET id = 1 WHERE id = 2", "INSERT OR IGNORE INTO p VALUES (1, 'b')",
        "INSERT INTO p VALUES (1, 'q') ON CONFLICT DO UPDATE SET u = replace('q', 'x', 'y')",
        "DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (1, 'a')",
        "PRAGMA defer_foreign_keys = ON; INSERT INTO c VALUES (5); INSERT INTO p VALUES (5, 'e')",
        "PRAGMA defer_foreign_keys = ON; INSERT INTO c VALUES (5)",
        "SAVEPOINT s; INSERT INTO c VALUES (5); ROLLBACK TO s",
      ].flatMap { [refill, $0] },
      query: "SELECT 'p', id, u FROM p UNION ALL SELECT 'c', p, 0 FROM c ORDER BY 1, 2")
  }

  @Test func cascadeGoesRoundACycleOfCompartments() async throws {
    try await expectSameAsSQLite(
      schema: """
        @middle CREATE TABLE a (id INTEGER PRIMARY KEY, b REFERENCES b ON DELETE CASCADE);
        @high CREATE TABLE b (id INTEGER PRIMARY KEY, a REFERENCES a ON DELETE CASCADE)
        """,
      steps: [
        (1...5).map {
          "INSERT INTO a VALUES (\($0), nullif(\($0 - 1), 0)); INSERT INTO b VALUES (\($0), \($0))"
        }.joined(separator: ";"),
        "DELETE FROM a WHERE id = 2",
      ], query: "SELECT * FROM a UNION ALL SELECT * FROM b")
  }

  @Test func keyMayDangleUntilTheStatementEnds() async throws {
    try await expectSameAsSQLite(
      schema: """
        @middle CREATE TABLE p (id INTEGER PRIMARY KEY);
        @high CREATE TABLE orders (p REFERENCES p ON DELETE CASCADE, card REFERENCES cards);
        @high CREATE TABLE cards (id INTEGER PRIMARY KEY, p REFERENCES p ON DELETE CASCADE)
        """,
      steps: [
        "INSERT INTO p VALUES (1); INSERT INTO cards VALUES (1, 1); INSERT INTO orders VALUES (1, 1)",
        "DELETE FROM p",
      ],
      query: "SELECT * FROM orders UNION ALL SELECT * FROM cards")
  }

  @Test func outerReplaceDoesNotReachIntoAnAction() async throws {
    try await expectSameAsSQLite(
      schema: """
        @middle CREATE TABLE p (id INTEGER PRIMARY KEY);
        @high CREATE TABLE c (p UNIQUE DEFAULT 2 REFERENCES p ON UPDATE SET DEFAULT)
        """,
      steps: [
        "INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1), (2)",
        "UPDATE OR REPLACE p SET id = 3 WHERE id = 1",
      ],
      query: "SELECT * FROM c")
  }

  @Test func failedStatementReturnsNoRowsAndCountersAreTheUsers() async throws {
    let fixture = try await Fixture.pharmacy()
    try await fixture.vault.write { db in
      #expect(
        failureNow {
          try db.cursor("INSERT INTO cards (patient_id, number) VALUES (7, 'x') RETURNING id")
        }?.code == .constraint)
      try db.execute("INSERT INTO cards (id, patient_id, number) VALUES (40, 1, 'x'), (41, 1, 'y')")
      #expect(db.lastInsertedRowID == 41 && db.changedRowCount == 2)
      #expect(
        try db.fetchAll("SELECT changes(), last_insert_rowid(), count(*) FROM cards").map(\.line)
          == ["2|41|3"])
    }
  }

  @Test func onlyTheNamedClausesAreStripped() throws {
    let clauses = ReferenceClauses(
      """
      CREATE TABLE t (a REFERENCES near, b CONSTRAINT n REFERENCES "far" (x) ON DELETE SET NULL NOT NULL DEFERRABLE INITIALLY DEFERRED,
        c CHECK (c != 'REFERENCES far'), FOREIGN KEY (c) REFERENCES far MATCH FULL, UNIQUE (a) FOREIGN KEY (a) REFERENCES far)
      """)
    #expect(clauses.clauses.map(\.isDeferred) == [false, true, false, false])
    #expect(
      clauses.removing { $0 == "far" }.filter { !$0.isWhitespace }
        == "CREATETABLEt(aREFERENCESnear,bNOTNULL,cCHECK(c!='REFERENCESfar'),UNIQUE(a))")
  }
}

@Suite struct NamespaceTests {
  @Test func viewsAndTriggersSpanCompartments() async throws {
    try await expectSameAsSQLite(
      schema: """
        @low CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT);
        @high CREATE TABLE log (what TEXT);
        CREATE VIEW everything AS SELECT name FROM main.items UNION ALL SELECT what FROM log;
        CREATE TRIGGER note AFTER INSERT ON items BEGIN INSERT INTO log VALUES ('a;' || NEW.name); END;
        CREATE TRIGGER tidy AFTER UPDATE ON items BEGIN UPDATE items SET name = trim(name); END;
        CREATE TRIGGER put INSTEAD OF INSERT ON everything BEGIN INSERT INTO items (name) VALUES (NEW.name); END;
        ALTER TABLE log RENAME TO journal;
        ALTER TABLE items RENAME COLUMN name TO title;
        INSERT INTO items VALUES (1, 'seed')
        """.replacing("(NEW.name); END;\nALTER", with: "('via view'); END;\nALTER"),
      steps: [
        "INSERT INTO main.items VALUES (2, 'x')", "INSERT INTO everything VALUES ('y')",
        "UPDATE items SET title = ' z '",
      ],
      query: "SELECT * FROM everything UNION ALL SELECT sql FROM sqlite_master")
  }

  @Test func triggerIntoAClosedTableLocksTheWrite() async throws {
    let fixture = try await Fixture(
      schema: ThreeClasses.schema
        + "CREATE TRIGGER t AFTER INSERT ON low BEGIN INSERT INTO high (n) VALUES (NEW.n); END")
    await fixture.vault.lock()
    #expect(
      await failure { try await fixture.vault.execute("INSERT INTO low (n) VALUES (1)") }?.table
        == "high")
  }

  @Test func sequencesAreOneTable() async throws {
    try await expectSameAsSQLite(
      schema:
        "@low CREATE TABLE a (id INTEGER PRIMARY KEY AUTOINCREMENT); @high CREATE TABLE b (id INTEGER PRIMARY KEY AUTOINCREMENT)",
      steps: [
        "INSERT INTO a VALUES (5); INSERT INTO b VALUES (7)",
        "UPDATE sqlite_sequence SET seq = 100 WHERE name = 'b'",
        "INSERT INTO b DEFAULT VALUES",
        "DELETE FROM a; DELETE FROM sqlite_sequence WHERE name = 'a'",
        "INSERT INTO a DEFAULT VALUES",
      ], query: "SELECT * FROM sqlite_sequence ORDER BY name")
  }

  @Test func fullTextIndexWorksAndStaysWithItsContent() async throws {
    let index = "CREATE VIRTUAL TABLE words USING fts5(body, content='notes')"
    let schema = """
      @middle CREATE TABLE notes (body); @middle \(index);
      CREATE TRIGGER t AFTER INSERT ON notes BEGIN INSERT INTO words (rowid, body) VALUES (NEW.rowid, NEW.body); END
      """
    try await expectSameAsSQLite(
      schema: schema, steps: ["INSERT INTO notes VALUES ('red fox'), ('hen')"],
      query: "SELECT * FROM words('fox')")
    #expect(
      await failure {
        try await Fixture(schema: classed("@middle CREATE TABLE notes (body); @low \(index)"))
      }?.code == .refused)
  }
}
