import TestSupport
import Testing

/// Temporary triggers fire in the order of a hash of their names, so each test tries several.
@Suite struct KeysAndTriggersTests {
  static let names = ["g", "tidy", "after_it", "zz"]
  static let rows =
    "SELECT 'p', id FROM p UNION ALL SELECT 'c', p FROM c UNION ALL SELECT 'log', n FROM log"

  static func family(_ action: String) -> String {
    """
    @low CREATE TABLE p (id INTEGER PRIMARY KEY, note);
    @middle CREATE TABLE c (p DEFAULT 9 REFERENCES p ON DELETE \(action) ON UPDATE \(action));
    @high CREATE TABLE log (n);
    INSERT INTO p (id) VALUES (1), (2), (3), (9);
    INSERT INTO c VALUES (1), (2), ('3');
    """
  }

  @Test(arguments: names, ["", "TEMP"])
  func restrictComesBeforeATrigger(name: String, kind: String) async throws {
    let triggers = """
      CREATE \(kind) TRIGGER \(name) AFTER DELETE ON p BEGIN DELETE FROM c WHERE p = OLD.id; END;
      CREATE \(kind) TRIGGER \(name)2 AFTER UPDATE ON p BEGIN UPDATE c SET p = NEW.id WHERE p = OLD.id; END;
      """
    let both = try await OneFile(Self.family("RESTRICT") + (kind.isEmpty ? triggers : ""))
    let first = kind.isEmpty ? "" : triggers
    try await both.expectBothFail(
      first + "DELETE FROM p WHERE id = 1", first + "UPDATE p SET id = 5 WHERE id = 1",
      first + "UPDATE p SET rowid = 5 WHERE id = 1")
    try await both.expectSame(
      first + "PRAGMA defer_foreign_keys = ON; DELETE FROM p WHERE id = 1", Self.rows)
  }

  @Test(arguments: names, ["CASCADE", "SET NULL", "SET DEFAULT"])
  func aTriggerSeesWhatTheActionLeftAndItRunsOnce(name: String, action: String) async throws {
    let body = """
      BEGIN
        INSERT INTO log SELECT count(*) FROM c WHERE p = OLD.id;
        INSERT INTO p (id) VALUES (OLD.id); INSERT INTO c VALUES (OLD.id);
      END;
      """
    let both = try await OneFile(
      Self.family(action) + """
        CREATE TRIGGER \(name) AFTER DELETE ON p \(body)
        CREATE TRIGGER \(name)2 AFTER UPDATE OF id ON p \(body)
        """)
    try await both.expectSame(
      "DELETE FROM p WHERE id = 1", "UPDATE p SET id = id + 10 WHERE id IN (2, 3)", Self.rows)
  }

  @Test(arguments: names)
  func aTriggerThatEndsItsRowLeavesNoOrphan(name: String) async throws {
    let triggers = ["INSERT ON c", "UPDATE ON c", "DELETE ON p", "UPDATE ON p"].enumerated().map {
      "CREATE TRIGGER \(name)\($0) AFTER \($1) BEGIN SELECT count(*) FROM log; SELECT RAISE(IGNORE); END;"
    }
    let both = try await OneFile(Self.family("NO ACTION") + triggers.joined())
    try await both.expectBothFail(
      "INSERT INTO c VALUES (5)", "UPDATE c SET p = 5", "DELETE FROM p", "UPDATE p SET id = -id")
  }

  @Test func aTriggerKeepsItsLastRowID() async throws {
    let triggers = ["INSERT ON c", "DELETE ON p", "UPDATE ON p"].enumerated().map {
      "CREATE TRIGGER t\($0) AFTER \($1) BEGIN INSERT INTO log VALUES (last_insert_rowid()); END;"
    }
    let both = try await OneFile(Self.family("CASCADE") + triggers.joined())
    try await both.expectSame(
      "INSERT INTO c (rowid, p) VALUES (70, 1); UPDATE p SET id = 8 WHERE id = 2; DELETE FROM p",
      Self.rows)
  }

  @Test func aChildThatATriggerAddsAfterTheCascadeIsRefused() async throws {
    let both = try await OneFile(
      Self.family("CASCADE")
        + "CREATE TRIGGER late AFTER DELETE ON p BEGIN INSERT INTO c VALUES (OLD.id); END")
    try await both.expectBothFail("DELETE FROM p WHERE id = 1")
  }

  @Test func aRowThatIsPassedOverKeepsItsChildren() async throws {
    let both = try await OneFile(
      Self.family("CASCADE")
        + "CREATE TRIGGER keep BEFORE DELETE ON p WHEN OLD.id = 1 BEGIN SELECT RAISE(IGNORE); END")
    try await both.expectSame(
      "UPDATE OR IGNORE p SET id = 9 WHERE id = 1", "DELETE FROM p WHERE id < 3", Self.rows)
    let notes = "SELECT * FROM _coffer_fk_0_leaving UNION ALL SELECT * FROM _coffer_fk_0_moving"
    try await both.fixture.vault.write { db in
      try db.execute("UPDATE OR IGNORE p SET id = 9 WHERE id = 1; DELETE FROM p WHERE id = 1")
      #expect(try db.fetchAll(SQL(raw: notes)).isEmpty)
    }
  }

  @Test(arguments: names)
  func aTriggerFiresForEachRowOfACascadeThatComesBack(name: String) async throws {
    let both = try await OneFile(
      """
      @low CREATE TABLE p (id INTEGER PRIMARY KEY, c REFERENCES c ON DELETE CASCADE);
      @middle CREATE TABLE c (id INTEGER PRIMARY KEY, p REFERENCES p ON DELETE CASCADE);
      @high CREATE TABLE log (n);
      CREATE TRIGGER \(name) AFTER DELETE ON p BEGIN INSERT INTO log VALUES (OLD.id); END;
      INSERT INTO p VALUES (1, NULL), (2, 1), (3, 2);
      INSERT INTO c VALUES (1, 1), (2, '2'), (3, 3);
      """)
    try await both.expectSame("DELETE FROM p WHERE id = 1", Self.rows + " ORDER BY 1, 2")
  }

  @Test func anUpdateOfAnotherColumnLeavesTheChildsFileAlone() async throws {
    let fixture = try await Fixture(
      schema: classed(
        Self.family("CASCADE") + """
          CREATE VIEW one AS SELECT 1;
          CREATE TRIGGER looks AFTER UPDATE ON p BEGIN SELECT * FROM one; END
          """))
    let used = try await fixture.vault.write { db in
      try db.execute("UPDATE p SET note = 'x'")
      return try db.transaction.withConnection { $0.compartments { $0 != .none } }
    }
    #expect(!used.contains { $0.classification == .sensitive })
  }

  @Test func aUsersTriggerCannotEmptyAQueue() async throws {
    let trigger = "TRIGGER t AFTER INSERT ON c BEGIN DELETE FROM _coffer_fk_0_added; END;"
    let fixture = try await Fixture(schema: classed(Self.family("CASCADE")))
    #expect(
      await failure { try await fixture.vault.execute("CREATE TEMP " + trigger) }?.code == .refused)
    try await fixture.migrate(
      "CREATE " + trigger.replacing("END;", with: "SELECT * FROM log; END;"))
    #expect(
      await failure { try await fixture.vault.execute("INSERT INTO c VALUES (5)") }?.code
        == .refused)
  }

  @Test(arguments: ["p", "old", "new"])
  func aParentMayTakeEveryNameOfTheRowID(parent: String) async throws {
    let both = try await OneFile(
      """
      @low CREATE TABLE \(parent) (id INTEGER PRIMARY KEY, rowid, oid, _rowid_);
      @middle CREATE TABLE c (p REFERENCES \(parent) ON DELETE CASCADE ON UPDATE CASCADE, rowid, oid, _rowid_);
      """)
    try await both.expectSame(
      "INSERT INTO \(parent) VALUES (1, 7, 7, 7), (2, 7, 7, 7), (3, 7, 7, 7)",
      "INSERT INTO c (p) VALUES (1), (2), (3)", "REPLACE INTO \(parent) (id) VALUES (1)",
      "UPDATE \(parent) SET rowid = 8", "UPDATE OR REPLACE \(parent) SET id = 3 WHERE id = 2",
      "SELECT * FROM c")
    try await both.expectBothFail("INSERT INTO c (p) VALUES (7)")
  }

  @Test(arguments: ["code", "code TEXT PRIMARY KEY"])
  func anErasureRefusesRowsThatItCannotTellApart(code: String) async throws {
    let fixture = try await Fixture(
      schema: classed(
        """
        @low CREATE TABLE p (id INTEGER PRIMARY KEY);
        @middle CREATE TABLE c (\(code), p REFERENCES p ON DELETE CASCADE, rowid, oid, _rowid_);
        INSERT INTO p VALUES (1); INSERT INTO c (p) VALUES (1)
        """))
    let error = await failure { try await fixture.vault.erase(Subject(table: "p", key: 1)) }
    #expect(error?.code == .refused && error?.table == "c")
    try await fixture.migrate("ALTER TABLE c RENAME oid TO other")
    try await fixture.vault.erase(Subject(table: "p", key: 1))
    #expect(try await fixture.vault.lines("SELECT * FROM c") == [])
  }

  @Test func aTableWithNoNameForItsRowIDMovesWholeButTakesNoRetention() async throws {
    let table = "CREATE TABLE t (at, rowid, oid, _rowid_);"
    let both = try await OneFile(
      "@low \(table) CREATE INDEX i ON t (at); INSERT INTO t VALUES (2, 7, 7, 7), (1, 7, 7, 7)")
    try await both.migrate("-- coffer:reclassify t sensitive complete\n")
    try await both.expectSame("SELECT * FROM t")
    let error = await failure {
      try await Fixture(
        schema: "-- coffer:class sensitive\n-- coffer:retain 1 days after at\n" + table)
    }
    #expect(error?.message.contains("could not tell its rows apart") == true)
  }
}
