import TestSupport
import Testing

@Suite struct SystemTableTests {
  static let schema = """
    @low CREATE TABLE low (id INTEGER PRIMARY KEY AUTOINCREMENT, a UNIQUE);
    @middle CREATE TABLE middle (a);
    @high CREATE TABLE high (id INTEGER PRIMARY KEY AUTOINCREMENT, a);
    CREATE INDEX by_a ON high (a);
    CREATE VIEW all_low AS SELECT * FROM low;
    INSERT INTO low (a) VALUES (1), (2);
    INSERT INTO middle VALUES (1);
    INSERT INTO high (a) VALUES (1), (1), (1);
    """
  static let statistics = "SELECT * FROM sqlite_stat1 ORDER BY 1, 2"
  static let objects = "SELECT rowid, type, name, tbl_name, sql FROM sqlite_master ORDER BY rowid"

  @Test func theSchemaHasRowIDsAndSQLitesOwnTables() async throws {
    let both = try await OneFile(Self.schema)
    try await both.expectSame(
      Self.objects, "ANALYZE", Self.objects, "PRAGMA table_info(sqlite_master)",
      "SELECT * FROM pragma_table_list ORDER BY name", "PRAGMA main.table_list(all_low)",
      """
      SELECT t.name, c.name FROM pragma_table_list AS t, pragma_table_info(t.name, t.schema) AS c
      WHERE t.schema = 'main' ORDER BY 1, 2
      """)
    try await both.expectBothFail("DELETE FROM sqlite_master")
  }

  @Test func statisticsAreOneTable() async throws {
    let both = try await OneFile(Self.schema)
    try await both.expectBothFail(Self.statistics)
    try await both.expectSame(
      "ANALYZE high", Self.statistics, "INSERT INTO sqlite_stat1 VALUES ('middle', NULL, '77')",
      Self.statistics, "ANALYZE main", Self.statistics,
      "UPDATE main.sqlite_stat1 SET stat = '900 3' WHERE idx NOT NULL; SELECT changes()",
      Self.statistics, "DELETE FROM sqlite_stat1 WHERE tbl = 'low'; ANALYZE sqlite_master",
      Self.statistics, "DROP TABLE sqlite_stat1", Self.objects)
    try await both.expectBothFail(Self.statistics)
    try await both.migrate("ANALYZE; DROP TABLE sqlite_stat1")
    try await both.expectBothFail(Self.statistics)
  }

  @Test func editsOfSequencesAreCounted() async throws {
    let both = try await OneFile(Self.schema)
    try await both.expectSame(
      """
      INSERT INTO middle (rowid) VALUES (40); UPDATE sqlite_sequence SET seq = 9;
      SELECT changes(), last_insert_rowid()
      """, "DELETE FROM sqlite_sequence WHERE name = 'absent'; SELECT changes()")
  }

  @Test func statisticsOfClosedTablesAreLocked() async throws {
    let both = try await OneFile(Self.schema)
    try await both.expectSame("ANALYZE")
    await both.fixture.vault.lock()
    #expect(await failure { try await both.fixture.vault.lines(Self.statistics) }?.code == .locked)
    for sql in ["REINDEX high", "REINDEX main.by_a", "ANALYZE main.by_a"] {
      #expect(
        await failure { try await both.fixture.vault.execute(sql) }?.table == "high", "\(sql)")
    }
  }

  @Test func rtreecheckFindsItsTable() async throws {
    let both = try await OneFile(
      """
      @low CREATE VIRTUAL TABLE near USING rtree(id, a, b);
      @middle CREATE VIRTUAL TABLE far USING rtree(id, a, b);
      CREATE VIEW soundness AS SELECT rtreecheck(printf('f%s', 'ar'));
      INSERT INTO far VALUES (1, 2, 3);
      """)
    try await both.expectSame(
      "SELECT rtreecheck('near'), RTreeCheck('MAIN', 'far')", "SELECT * FROM soundness")
    try await both.expectBothFail("SELECT rtreecheck('absent')", "SELECT rtreecheck()")

    let (fixture, query) = (both.fixture, "SELECT rtreecheck('far')")
    try await fixture.tamper(withFileOf: "far", "DELETE FROM far_rowid")
    #expect(await failure { try await fixture.vault.lines(query) }?.code == .locked)
    try await fixture.vault.unlock(fixture.passphrase)
    #expect(try await fixture.vault.lines(query).joined().contains("missing"))
  }
}
