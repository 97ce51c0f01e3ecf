import TestSupport
import Testing

@testable import Coffer

@Suite struct NameResolutionTests {
  static let pantry = """
    @low CREATE TABLE rack (id INTEGER PRIMARY KEY);
    @low CREATE TABLE jug (id INTEGER PRIMARY KEY AUTOINCREMENT, rack, grams);
    @low CREATE TABLE tally (n);
    INSERT INTO rack VALUES (1), (2);
    INSERT INTO jug VALUES (1, 1, 10), (2, 1, 20), (3, 2, 5);
    CREATE VIEW heavy AS SELECT * FROM jug WHERE grams > 7;
    """
  static let lighter =
    "jug AS main WHERE grams < (SELECT max(grams) FROM jug o WHERE o.rack = main.rack)"

  @Test func anAliasOrATableMayBeNamedMain() async throws {
    let both = try await OneFile(
      Self.pantry + "@middle CREATE TABLE main (rack, jug); INSERT INTO main VALUES (2, 3)")
    try await both.expectSame(
      "SELECT id FROM \(Self.lighter)",
      "SELECT id FROM jug WHERE EXISTS (SELECT 1 FROM main, jug o WHERE main.rack = jug.rack)",
      "SELECT main.rack, main.main.jug, main.* FROM main.main, jug ORDER BY jug.id",
      "WITH main(rack) AS (VALUES (2)) SELECT id FROM jug JOIN main ON main.rack = jug.rack",
      "SELECT 1 IS DISTINCT FROM main.rack FROM main, jug",
      "SELECT count(*) FROM jug, (SELECT 1 AS rack) main GROUP BY jug.id, main.rack",
      "DELETE FROM \(Self.lighter) RETURNING id", "SELECT * FROM jug")
  }

  @Test func mainPassesOverACommonTable() async throws {
    let both = try await OneFile(Self.pantry)
    try await both.expectSame(
      "WITH jug(id) AS (VALUES (99)) SELECT id FROM main.jug UNION ALL SELECT id FROM jug",
      "WITH heavy AS (SELECT 99 AS id) SELECT id FROM \"main\".heavy",
      "WITH rack AS (SELECT 9) SELECT 1 IN main.rack AS a, 1 IN rack AS b",
      "WITH a AS (SELECT id FROM main.jug), jug AS NOT MATERIALIZED (SELECT 0 id) SELECT * FROM a",
      "WITH jug AS (SELECT id + 1 AS id FROM main.jug) SELECT * FROM jug",
      "WITH jug AS (SELECT 7 AS id) SELECT * FROM (rack JOIN (main.jug AS t, jug) ON t.id = 1)",
      "WITH jug AS (SELECT 2 AS id) DELETE FROM main.jug WHERE id IN jug RETURNING grams")
  }

  @Test func mainQualifiesColumnsInEverySpelling() async throws {
    let both = try await OneFile(Self.pantry)
    try await both.expectSame(
      "SELECT main.jug.id, main.t.grams FROM main.jug, jug AS t WHERE main.t.id = 1",
      "SELECT (SELECT main.jug.id FROM (SELECT 99 AS id) AS jug) AS id FROM jug",
      "SELECT * FROM'main'.'rack'", "SELECT * FROM [MAIN] /* here */ . `rack`",
      "UPDATE OR IGNORE main.jug SET grams = main.jug.grams + r.id FROM main.rack r WHERE r.id = rack",
      "INSERT INTO main.rack SELECT rack FROM main.jug WHERE 1 ON CONFLICT DO UPDATE SET id = id",
      "SELECT * FROM jug", "PRAGMA main.table_info(jug)", "REINDEX main.jug",
      "SELECT name FROM pragma_table_info('jug', 'main')",
      "SELECT s, name FROM (SELECT 'MAIN' AS s), pragma_table_info('rack', s)")
    try await both.expectBothFail("SELECT * FROM main.absent", "SELECT main.rack.id FROM jug")
  }

  @Test func namesOfSystemTablesAreFreeForOtherUses() async throws {
    let both = try await OneFile(
      Self.pantry + """
        @low CREATE TABLE odd (sqlite_master, sqlite_sequence, sqlite_stat1, rtreecheck);
        CREATE VIEW odder AS SELECT sqlite_master, 1 AS sqlite_schema FROM odd;
        INSERT INTO odd (sqlite_master, sqlite_sequence) VALUES (1, 2);
        """)
    try await both.expectSame(
      "UPDATE odd SET sqlite_stat1 = sqlite_master, rtreecheck = odd.sqlite_sequence RETURNING *",
      "SELECT sqlite_sequence, \"sqlite_master\", 'sqlite_master', 1 sqlite_schema FROM odd",
      "SELECT * FROM odder", "SELECT sqlite_master.id FROM rack AS sqlite_master",
      "WITH sqlite_master(name) AS (VALUES ('mine')) SELECT sqlite_master.name FROM sqlite_master",
      "WITH rtreecheck(a) AS (VALUES (1)) SELECT * FROM rtreecheck",
      """
      WITH sqlite_sequence(seq) AS (VALUES (0))
      SELECT sqlite_sequence.seq, (SELECT sqlite_sequence.seq FROM sqlite_sequence)
      FROM main.sqlite_sequence
      """,
      "SELECT sqlite_master.name, main.sqlite_schema.type FROM sqlite_schema WHERE name = 'jug'",
      "UPDATE sqlite_sequence SET seq = sqlite_sequence.seq + 1; SELECT * FROM sqlite_sequence")
  }

  @Test func resultColumnsKeepTheirNames() async throws {
    let count = "(SELECT count(*) FROM main.jug)"
    let both = try await OneFile(
      Self.pantry + """
        CREATE VIEW counts AS SELECT \(count), main.rack.id COLLATE NOCASE, main.rack.id + 1 FROM rack;
        @low CREATE TABLE copied AS SELECT \(count), (main.rack.id) FROM rack;
        """)
    try await both.expectSame(
      "SELECT * FROM counts", "SELECT * FROM copied", "SELECT * FROM (SELECT \(count) /* all */ )",
      "SELECT DISTINCT \(count), \(count) n, \(count) AS m, \(count) 'o', \(count) ISNULL",
      "SELECT \(count) IS NOT NULL, CASE \(count) WHEN 1 THEN 2 END, CASE 1 WHEN \(count) THEN 2 END e",
      "SELECT 1 IN main.rack, 1 IN main.rack a, main.rack.id AND id, main.rack.id COLLATE NOCASE FROM rack",
      "SELECT sum(main.rack.id) OVER w, main.rack.id, main.rack.id || '`' FROM rack WINDOW w AS ()",
      "SELECT (SELECT count(*) FROM sqlite_master), max(sqlite_sequence.seq) FROM sqlite_sequence",
      "INSERT INTO tally VALUES (1) RETURNING \(count), n")
  }

  static let triggers = """
    CREATE TRIGGER count_lighter AFTER INSERT ON main.'rack' BEGIN
      INSERT INTO tally SELECT count(*) FROM \(lighter);
    END;
    CREATE TRIGGER count_all AFTER DELETE ON rack BEGIN
      INSERT INTO tally WITH jug AS (SELECT 1) SELECT count(*) FROM main.jug;
    END;
    CREATE TRIGGER count_racks AFTER UPDATE OF grams ON jug BEGIN
      INSERT INTO tally SELECT count(*) FROM main.rack;
    END;
    """
  static let firing =
    "INSERT INTO rack VALUES (3); DELETE FROM rack WHERE id = 3; UPDATE jug SET grams = 1 WHERE id = 3"

  @Test func viewsTriggersAndMigrationsResolveAlike() async throws {
    let both = try await OneFile(
      Self.pantry + Self.triggers + """
        CREATE VIEW light AS SELECT id FROM \(Self.lighter);
        CREATE VIEW every AS WITH jug AS (SELECT 0 AS id) SELECT id FROM main.jug;
        """)
    try await both.expectSame(
      Self.firing, "SELECT * FROM tally", "SELECT * FROM light, every",
      "CREATE TEMP VIEW mine AS SELECT id FROM \(Self.lighter); SELECT * FROM mine")
    try await both.migrate("DELETE FROM \(Self.lighter); \(Self.firing)")
    try await both.expectSame("SELECT * FROM jug, tally")
    try await both.fixture.restart()
    try await both.fixture.vault.unlock(both.fixture.passphrase)
    try await both.expectSame(Self.firing, "SELECT * FROM tally")
  }

  @Test func aTriggerMayNameATableThatComesLater() async throws {
    let both = try await OneFile(
      Self.pantry + """
        CREATE TRIGGER early AFTER INSERT ON rack BEGIN
          INSERT INTO tally SELECT count(*) FROM main.late, main.json_each('[1, 2]');
        END;
        """)
    try await both.migrate("@low CREATE TABLE late (a); INSERT INTO late VALUES (1)")
    try await both.expectSame("INSERT INTO rack VALUES (3)", "SELECT * FROM tally")
  }

  /// Release 1.0 dropped `main.` before any word that was a table's name, and kept these in the file.
  @Test func triggersThatWereStoredWithAnotherMeaningRunAsWritten() async throws {
    let both = try await OneFile(Self.pantry + Self.triggers)
    try await both.fixture.vault.scheduler.run(.schemaChange(using: [])) { transaction in
      var catalog = try transaction.withConnection { $0.schema.catalog }
      for (index, object) in catalog.objects.enumerated()
      where object.type == .trigger && object.compartment == nil {
        catalog.objects[index].compartment = .ordinary
        let stored = try #require(object.sql).replacing("main.", with: "")
          .replacing("TRIGGER ", with: "TRIGGER \(Compartment.ordinary.schemaName).")
        try transaction.withConnection { try $0.sqlite.run(stored) }
      }
      catalog.generation += 1
      try transaction.commit(with: catalog)
    }
    try await both.expectSame(Self.firing, "SELECT * FROM tally")
    try await both.migrate("CREATE INDEX by_rack ON jug (rack)")
    try await both.expectSame(Self.firing, "SELECT * FROM tally")
  }

  @Test func aClosedTableBehindACommonTableIsLocked() async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.lock()
    let error = await failure {
      try await fixture.vault.lines("WITH cards AS (SELECT 1) SELECT * FROM main.cards")
    }
    #expect(error?.code == .locked && error?.table == "cards")
  }

  @Test func copyPassesOverGeneratedColumns() async throws {
    let both = try await OneFile(
      """
      @low CREATE TABLE a (x, twice AS (x * 2), y, next AS (y + 1) STORED);
      @middle CREATE TABLE b (p, twice GENERATED ALWAYS AS ("p"*2), q, next AS (Q + 1) STORED);
      @low CREATE TABLE c (x, twice AS (x * 2), y, next AS (y + 1) STORED);
      @low CREATE TABLE other (x, twice AS (x * 3), y, next AS (y + 1) STORED);
      @low CREATE TABLE bell (n);
      CREATE INDEX backwards ON a (x DESC, y);
      CREATE TRIGGER rung AFTER INSERT ON bell BEGIN INSERT INTO c SELECT * FROM a; END;
      INSERT INTO a VALUES (1, 5), (2, 6);
      INSERT INTO c SELECT * FROM a;
      """)
    try await both.expectSame(
      "INSERT INTO b SELECT * FROM a", "INSERT OR ABORT INTO main.b SELECT * FROM main.a AS s",
      "INSERT INTO bell VALUES (1)",
      """
      CREATE TEMP TABLE t (x, twice AS (x * 2), y, next AS (y + 1) STORED);
      INSERT INTO t SELECT * FROM a; INSERT INTO b SELECT * FROM t
      """, "SELECT * FROM b", "SELECT * FROM c")
    try await both.expectBothFail(
      "INSERT INTO other SELECT * FROM a", "INSERT INTO b SELECT * FROM a WHERE x = 1")
    #expect(
      await failure { try await both.fixture.vault.execute("INSERT INTO a SELECT * FROM b") }?.code
        == .refused)
  }
}
