import Foundation
import TestSupport
import Testing

/// Mistakes that SQLite or Swift would let pass in silence.
@Suite struct PitfallTests {
  enum Status: String, Codable { case open }

  @Test func aMisspeltQuotedNameIsNoString() async throws {
    let fixture = try await Fixture.quiet(
      """
      @low CREATE TABLE t (id INTEGER PRIMARY KEY, status);
      INSERT INTO t VALUES (1, "open");
      CREATE VIEW old AS SELECT id FROM t WHERE status = "open";
      """)
    let vault = fixture.vault
    let misspelt: [SQL] = [
      "DELETE FROM t WHERE \(name: "stauts") <> \(Status.open)",
      #"DELETE FROM "t" WHERE "stauts" <> 'open'"#,
    ]
    for sql in misspelt {
      #expect(
        await failure { try await vault.write { try $0.execute(sql) } }?.code == .sql)
    }
    let value = await failure { try await vault.execute(#"UPDATE t SET status = "Alice""#) }
    #expect(value?.code == .sql && value?.description.contains("Alice") == false)
    for rebuild in [
      #"(state); INSERT INTO u ("state") SELECT "statos" FROM t"#, #"AS SELECT "statos" FROM t"#,
    ] {
      let error = await failure {
        try await fixture.migrate(classed("@low CREATE TABLE u " + rebuild))
      }
      #expect(error?.hint?.hasPrefix("Did you mean status?") == true)
    }
    #expect(try await vault.lines(#"SELECT "id" FROM "old""#) == ["1"])
  }

  @Test func aRecordIsRefusedWhereItsColumnWouldChangeIt() async throws {
    struct Sale: Codable {
      var id = 1
      var total: Decimal?
      var zip: String?
    }
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE sales (id PRIMARY KEY, total DECIMAL(30, 10), zip INTEGER)"
    ).vault
    try await vault.write {
      try $0.insert(Sale(total: Decimal(string: "1234567890123.45"), zip: "0"), into: "sales")
    }
    for sale in [
      Sale(zip: "007"), Sale(total: Decimal(string: "12345678901234567.89")), Sale(total: .nan),
    ] {
      #expect(
        await failure { try await vault.write { try $0.insert(sale, into: "sales") } }?.code
          == .conversion)
      #expect(
        await failure { try await vault.write { try $0.update(sale, in: "sales") } }?.code
          == .conversion)
    }
    #expect(try await vault.lines("SELECT total FROM sales") == ["1234567890123.45"])
  }

  @Test func aKeyThatIsAUUIDOfSixteenBytesIsFound() async throws {
    struct Item: Codable, Equatable {
      var id: UUID
      var n: Int
    }
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (id BLOB PRIMARY KEY, n); INSERT INTO t VALUES (randomblob(16), 1)"
    ).vault
    try await vault.write { db in
      let old = try #require(try db.fetchOne(Item.self, "SELECT * FROM t"))
      for id in [old.id, UUID()] {
        try db.upsert(Item(id: id, n: 2), into: "t")
        try db.update(Item(id: id, n: 3), in: "t")
        #expect(try db.find(Item.self, in: "t", key: id) == Item(id: id, n: 3))
        #expect(try db.delete(Item(id: id, n: 0), from: "t"))
      }
    }
    #expect(try await vault.lines("SELECT * FROM t") == [])
  }

  @Test func numbersComeBackFromTextColumns() async throws {
    struct Item: Codable, Equatable {
      var a = -7
      var b = 2.0
      var c = true
    }
    let vault = try await Fixture.quiet("@low CREATE TABLE t (a TEXT, b TEXT, c TEXT)").vault
    try await vault.write { try $0.insert(Item(), into: "t") }
    #expect(try await vault.read { try $0.fetchOne(Item.self, "SELECT * FROM t") } == Item())
    #expect(Int(sqlValue: .text("007")) == nil)
  }

  @Test func anInsertNeverReturnsAnotherRowsID() async throws {
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE t (a UNIQUE ON CONFLICT IGNORE); @low CREATE TABLE w (a PRIMARY KEY) WITHOUT ROWID"
    ).vault
    let ids = try await vault.write { db in
      try [("a", "t"), ("b", "t"), ("a", "t"), ("a", "w")].map {
        try db.insert(["a": $0], into: $1)
      }
    }
    #expect(ids == [1, 2, 0, 0])
  }

  @Test func dumpingShowsNoSecretOrLiteral() async throws {
    let vault = try await Fixture.quiet("@low CREATE TABLE t (a)").vault
    var shown = try await vault.write { db in
      try db.execute("INSERT INTO t VALUES ('LITERAL')")
      var shown = ""
      dump((db, try db.cursor("SELECT 'LITERAL' AS a")), to: &shown)
      return shown
    }
    dump(
      (
        vault, vault.records, try vault.hold(),
        Vault.Configuration.with { $0.applicationSecret = [201] }
      ), to: &shown)
    #expect(!shown.contains("LITERAL") && !shown.contains("- 201"))
  }

  @Test func errorsSayWhichConstraintWasBroken() async throws {
    let vault = try await Fixture.quiet(
      "@low CREATE TABLE p (id INTEGER PRIMARY KEY, n NOT NULL CHECK (n > 0)); @high CREATE TABLE c (p REFERENCES p ON DELETE RESTRICT); INSERT INTO p VALUES (1, 1); INSERT INTO c VALUES (1)"
    ).vault
    let cases: [(String, CofferError.Constraint)] = [
      ("INSERT INTO p VALUES (1, 1)", .unique), ("INSERT INTO p VALUES (2, NULL)", .notNull),
      ("INSERT INTO p VALUES (2, 0)", .check), ("INSERT INTO c VALUES (2)", .foreignKey),
      ("DELETE FROM p", .foreignKey),
    ]
    for (sql, constraint) in cases {
      let error = await failure { try await vault.execute(sql) }
      #expect(
        error?.constraint == constraint && error?.localizedDescription == error?.description,
        "\(sql)")
    }
  }

  @Test func fragmentsKeepTheirValuesWhenJoined() async throws {
    let vault = try await Fixture.quiet("@low CREATE TABLE t (a)").vault
    let sql =
      "SELECT "
      + (["\(1)", "\(Status.open)", "\(nil as Status?)"] as [SQL]).joined(separator: ", \(0), ")
    #expect(try await vault.read { try $0.fetchOne(sql) }?.line == "1|0|open|0|NULL")
    #expect(FileOptions(.consumerGrade, protection: .none).protection == ProtectionClass.none)
  }

  @Test func valuesBindInWritesThatReadOrFireTriggers() async throws {
    let vault = try await Fixture.quiet(
      """
      @low CREATE TABLE t (id INTEGER PRIMARY KEY, n); @high CREATE TABLE log (n);
      CREATE TRIGGER logging AFTER INSERT ON t BEGIN INSERT INTO log VALUES (NEW.n); END;
      """
    ).vault
    try await vault.write { db in
      try db.insert(["n": 1], into: "t")
      try db.execute("INSERT INTO t (n) SELECT n + \(1) FROM t WHERE id = \(1)")
      try db.execute("UPDATE t SET n = n * \(10) WHERE id IN \([1, 2])")
    }
    #expect(
      try await vault.lines("SELECT n FROM t UNION ALL SELECT n FROM log") == [
        "10", "20", "1", "2",
      ])
  }

  @Test(arguments: ["CASCADE", "SET NULL"], 0..<6)
  func aReplacedRowsActionSparesWhatTheNewRowsTriggerAdds(action: String, name: Int) async throws {
    // The order in which temporary triggers fire goes by a hash of their names.
    let vault = try await Fixture.quiet(
      """
      @low CREATE TABLE p (id INTEGER PRIMARY KEY, "begin"); @high CREATE TABLE c (p REFERENCES p ON DELETE \(action), v);
      CREATE TRIGGER t\(name) AFTER INSERT ON p WHEN NEW.begin != '' BEGIN INSERT INTO c VALUES (NEW.id, NEW.begin); END;
      """
    ).vault
    try await vault.execute("INSERT INTO p VALUES (9, 'old'); REPLACE INTO p VALUES (9, 'new')")
    #expect(
      try await vault.lines("SELECT * FROM c") == (action == "CASCADE" ? [] : ["NULL|old"]) + [
        "9|new"
      ])
  }

  @Test func nothingThatFlowsUpIsRefused() async throws {
    let vault = try await Fixture.quiet(
      """
      @low CREATE TABLE d (id INTEGER PRIMARY KEY, name); @high CREATE VIRTUAL TABLE s USING fts5(name);
      @high CREATE TABLE log (n); INSERT INTO log VALUES (0); CREATE VIEW v AS SELECT * FROM d;
      CREATE TRIGGER indexing AFTER INSERT ON d BEGIN INSERT INTO s VALUES (NEW.name); END;
      CREATE TRIGGER counting AFTER UPDATE ON d BEGIN UPDATE log SET n = n + 1; END;
      CREATE TRIGGER through INSTEAD OF UPDATE ON v BEGIN UPDATE d SET name = NEW.name WHERE id = OLD.id; END;
      """
    ).vault
    try await vault.execute("INSERT INTO d VALUES (1, 'a'); UPDATE v SET name = 'b'")
    #expect(try await vault.lines("SELECT * FROM d, s, log") == ["1|b|a|1"])
    for down in [
      "UPDATE v SET name = (SELECT n FROM log)", "UPDATE d SET name = (SELECT c0 FROM s_content)",
    ] {
      #expect(await failure { try await vault.execute(down) }?.code == .refused)
    }
  }

  @Test func sqlSeesOnlyItsOwnChangesAndRowIDs() async throws {
    let vault = try await Fixture.quiet(
      """
      @low CREATE TABLE p (id INTEGER PRIMARY KEY, n); @high CREATE TABLE c (p REFERENCES p); @low CREATE TABLE seen (n);
      CREATE TRIGGER noting AFTER DELETE ON p BEGIN UPDATE seen SET n = 0 WHERE 0; INSERT INTO seen VALUES (changes()); END;
      """
    ).vault
    try await vault.write { db in
      try db.execute("INSERT INTO p VALUES (50, 0); INSERT INTO p (n) SELECT 1 WHERE changes() = 0")
      #expect(failureNow { try db.execute("INSERT INTO c VALUES (99)") }?.constraint == .foreignKey)
      #expect(try db.fetchOne(Int.self, "SELECT last_insert_rowid()") == 50)
      try db.execute("UPDATE p SET n = 1; DELETE FROM p")
      #expect(try db.fetchOne("SELECT changes(), n FROM seen")?.line == "1|0")
    }
  }
}
