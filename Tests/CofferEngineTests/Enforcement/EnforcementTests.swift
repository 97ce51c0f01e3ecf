import Foundation
import TestSupport
import Testing

@Suite struct FlowTests {
  static let schema = classed(
    """
    @high CREATE TABLE high (id INTEGER PRIMARY KEY, secret TEXT);
    @high CREATE TABLE keyed (code TEXT PRIMARY KEY, uuid TEXT UNIQUE, parent REFERENCES high, tag TEXT) WITHOUT ROWID;
    @high CREATE VIRTUAL TABLE high_words USING fts5(body);
    @middle CREATE TABLE middle (id INTEGER PRIMARY KEY, secret TEXT);
    @low CREATE TABLE low (id INTEGER PRIMARY KEY, secret TEXT);
    @low CREATE TABLE child (code REFERENCES keyed ON UPDATE CASCADE ON DELETE SET NULL);
    @low CREATE VIRTUAL TABLE low_words USING fts5(body);
    CREATE INDEX by_secret ON high (secret);
    CREATE INDEX some ON keyed (parent) WHERE tag = 'x';
    CREATE VIEW pane AS SELECT * FROM high;
    CREATE VIEW chute AS SELECT * FROM low;
    CREATE TRIGGER chute_in INSTEAD OF INSERT ON chute BEGIN INSERT INTO low VALUES (NEW.id, NEW.secret); END;
    INSERT INTO high VALUES (1, 'secret'); INSERT INTO middle VALUES (3, 'secret'); INSERT INTO low VALUES (2, 'open');
    INSERT INTO keyed VALUES ('secret code', '123e4567-e89b-42d3-a456-426614174000', 1, 'x');
    INSERT INTO child VALUES ('secret code')
    """)

  @Test(arguments: [
    "INSERT INTO low SELECT * FROM high", "INSERT INTO low SELECT * FROM middle",
    "INSERT INTO middle SELECT * FROM high",
    "UPDATE low SET secret = (SELECT secret FROM high)",
    "UPDATE low SET secret = h.secret FROM high AS h",
    "INSERT INTO low VALUES (2, '') ON CONFLICT DO UPDATE SET secret = (SELECT max(secret) FROM high)",
    "WITH c AS MATERIALIZED (SELECT * FROM high) INSERT INTO low SELECT * FROM c",
    "INSERT INTO low SELECT * FROM pane", "INSERT INTO chute SELECT * FROM high",
    "CREATE TEMP TABLE t AS SELECT * FROM high; INSERT INTO low SELECT * FROM t",
    "CREATE TEMP TABLE t (id INTEGER PRIMARY KEY, secret TEXT); INSERT INTO t SELECT * FROM high; CREATE TEMP TABLE u AS SELECT * FROM t; REPLACE INTO low SELECT * FROM u",
    "CREATE TEMP TRIGGER t AFTER UPDATE ON high BEGIN INSERT INTO low (secret) VALUES (OLD.secret); END; UPDATE high SET id = 5",
    "CREATE TEMP TRIGGER t AFTER INSERT ON low BEGIN UPDATE low SET secret = (SELECT secret FROM high); END; INSERT INTO low VALUES (9, '')",
    "CREATE TEMP TRIGGER t AFTER DELETE ON high WHEN OLD.secret = 'x' BEGIN INSERT INTO low (id) VALUES (7); END; DELETE FROM high WHERE id = 0",
    "CREATE TEMP TABLE t (a); CREATE TEMP TRIGGER g AFTER INSERT ON t BEGIN INSERT INTO low (secret) VALUES (NEW.a); END; INSERT INTO t SELECT secret FROM high",
    "INSERT INTO low (id) SELECT id FROM high WHERE secret = 'secret'",
    "INSERT INTO low (id) SELECT id FROM high WHERE secret IS NULL",
    "INSERT INTO low (id) SELECT h.id FROM (SELECT 'secret' AS secret) NATURAL JOIN high AS h",
    "INSERT INTO low (id) SELECT parent FROM keyed WHERE tag = 'x'",
    "INSERT INTO low (secret) SELECT code FROM keyed",
    "INSERT INTO low (secret) SELECT length(secret) FROM high",
    "INSERT INTO low_words SELECT secret FROM high",
    "INSERT INTO low (id) SELECT rowid FROM high_words('x')",
    "INSERT INTO low (secret) SELECT c0 FROM high_words_content",
    "SELECT * FROM _coffer_23._coffer_records",
  ])
  func downwardIsRefused(sql: String) async throws {
    let fixture = try await Fixture(schema: Self.schema)
    let error = await failure { try await fixture.vault.execute(sql) }
    #expect(
      await failure { try await fixture.vault.write { try $0.execute(SQL(binding: sql)) } } == error
    )
    #expect(error?.code == .refused, "\(error?.message ?? "allowed")")
    #expect(await failure { try await fixture.migrate(sql) }?.code == .refused)
    #expect(try await fixture.vault.lines("SELECT * FROM low") == ["2|open"])
  }

  @Test(arguments: [
    "INSERT INTO high SELECT * FROM low", "INSERT INTO middle SELECT * FROM low",
    "INSERT INTO high_words SELECT secret FROM middle",
    "INSERT INTO low (id) SELECT id FROM high", "INSERT INTO low (id) SELECT rowid FROM high",
    "INSERT INTO low (id, secret) SELECT parent, uuid FROM keyed",
    "UPDATE low SET secret = 'x' WHERE id IN (SELECT id FROM high)",
    "DELETE FROM low WHERE secret IN (SELECT secret FROM high)",
    "DELETE FROM low_words WHERE body IN (SELECT secret FROM high)",
    "UPDATE keyed SET code = code || '!' WHERE tag IN (SELECT secret FROM high) OR 1",
    "DELETE FROM keyed WHERE tag = 'x'",
    "SELECT * FROM high; INSERT INTO low VALUES (8, 'typed')",
    "INSERT INTO chute SELECT 8, secret FROM low",
    "CREATE TEMP TABLE a AS SELECT * FROM high; CREATE TEMP TABLE b AS SELECT id FROM high; INSERT INTO low (id) SELECT * FROM b",
    "CREATE TEMP TRIGGER t AFTER UPDATE ON high BEGIN INSERT INTO low (id) VALUES (NEW.id); END; UPDATE high SET secret = secret || '!'",
  ])
  func upwardKeysAndDeletesWork(sql: String) async throws {
    let fixture = try await Fixture(schema: Self.schema)
    #expect(
      await failure { try await fixture.vault.write { try $0.execute(SQL(binding: sql)) } } == nil)
  }

  @Test(arguments: [
    "@low CREATE TABLE copy AS SELECT * FROM high",
    "@low CREATE TABLE fresh (id, secret); INSERT INTO fresh SELECT * FROM high; DROP VIEW pane; DROP TABLE high; ALTER TABLE fresh RENAME TO high",
    "ALTER TABLE high RENAME TO was_high; INSERT INTO low SELECT * FROM was_high",
    "CREATE TEMP TABLE t AS SELECT * FROM high; ALTER TABLE t RENAME TO u; INSERT INTO low SELECT * FROM u",
  ])
  func migrationsCannotCopyDownEither(sql: String) async throws {
    let fixture = try await Fixture(schema: Self.schema)
    #expect(await failure { try await fixture.migrate(classed(sql)) }?.code == .refused)
  }

  @Test func declassifyingIsScopedAndAudited() async throws {
    let fixture = try await Fixture(schema: Self.schema)
    let copy: SQL = "REPLACE INTO low SELECT * FROM high"
    try await fixture.vault.write { db in
      try db.declassify(reason: "approved") { try db.execute(copy) }
      #expect(failureNow { try db.execute(copy) }?.code == .refused)
      #expect(failureNow { try db.declassify(reason: " ") {} }?.code == .refused)
    }
    let trigger =
      "CREATE TRIGGER t AFTER INSERT ON high BEGIN INSERT INTO low (secret) VALUES (NEW.secret); END"
    try await fixture.migrate("-- coffer:declassify mirrored\n" + trigger)
    try await fixture.vault.execute("INSERT INTO high VALUES (4, 'mirror')")
    try await fixture.migrate("DROP TRIGGER t; " + trigger)
    #expect(
      await failure { try await fixture.vault.execute("INSERT INTO high VALUES (5, 'no')") }?.code
        == .refused)
    #expect(
      try await fixture.vault.lines("SELECT secret FROM low") == ["secret", "open", "mirror"])
    #expect(
      try await fixture.vault.auditLog().filter { $0.event == .declassify }.map(\.note) == [
        "approved", "mirrored",
      ])
  }
}

@Suite struct ValueGuardTests {
  static let hash = "$2b$12$" + String(repeating: "a", count: 53)
  let fixture: Fixture
  let notices = Recorder<Notice>()

  init() async throws {
    fixture = try await Fixture(
      schema: classed(
        """
        @middle CREATE TABLE notes (body, n INTEGER, password TEXT);
        @low -- coffer:allow card-number in sku
        CREATE TABLE parts (sku TEXT, label TEXT);
        @high CREATE TABLE cards (number);
        @low CREATE VIRTUAL TABLE words USING fts5(body)
        """),
      configuration: .with { [notices] in
        $0.onNotice = notices.add
        $0.classifier.detectors = [
          Detector(Finding.Kind("member", .highlySensitive), isProof: true) { $0.hasPrefix("MBR-") }
        ]
      })
  }

  @Test func everyCardAndIBANIsRefusedBoundOrLiteral() async throws {
    try await fixture.vault.write { db in
      for value in testCardNumbers + sampleIBANs {
        for sql in [
          "INSERT INTO notes (body) VALUES (\(value))",
          SQL(raw: "INSERT INTO notes (body) VALUES ('\(value)')"),
        ] {
          let error = failureNow { try db.execute(sql) }
          #expect(
            error?.code == .refused && error?.description.contains(value) == false, "\(value)")
        }
        try db.execute("INSERT INTO cards VALUES (\(value))")
      }
    }
  }

  @Test(arguments: [
    "INSERT INTO notes (n) VALUES (4111111111111111)",
    "INSERT INTO notes (body) VALUES (4111111111111111.0)",
    "INSERT INTO notes (body) VALUES ('41111111' || '11111111')",
    "INSERT INTO notes (body) VALUES (CAST('4111111111111111' AS BLOB))",
    "INSERT OR IGNORE INTO notes (body) VALUES ('fine'), ('4111111111111111')",
    "INSERT INTO notes (body) VALUES ('MBR-1')",
    "INSERT INTO parts (label) VALUES ('4111111111111111')",
    "INSERT INTO parts (sku) VALUES ('DE89370400440532013000')",
    "INSERT INTO words VALUES ('card 4111111111111111')",
    "INSERT INTO cards VALUES (';4111111111111111=27121010000000?')",
    "INSERT INTO notes (password) VALUES ('hunter2')",
    "INSERT INTO cards VALUES ('{\"cvv\": \"123\"}')",
  ])
  func refusedAndNothingIsStored(sql: String) async throws {
    let error = try await fixture.vault.write { db in failureNow { try db.execute(SQL(raw: sql)) } }
    #expect(error?.code == .refused && error?.hint?.contains("coffer:allow") == true)
    #expect(
      try await fixture.vault.lines(
        "SELECT 1 FROM notes UNION SELECT 1 FROM parts UNION SELECT 1 FROM words UNION SELECT 1 FROM cards"
      ) == [])
  }

  @Test func whatIsAllowedOrOnlySearchedForPasses() async throws {
    let card = "4111111111111111"
    try await fixture.vault.write { db in
      try db.execute(
        "INSERT INTO notes (password) VALUES (\(Self.hash)), (''), (NULL); INSERT INTO parts (sku) VALUES (\(card))"
      )
      try db.execute(
        "UPDATE notes SET n = 1 WHERE body = \(card); UPDATE parts SET label = 'x'; DELETE FROM notes WHERE body = \(card)"
      )
      #expect(failureNow { try db.execute("UPDATE notes SET body = \(card)") }?.code == .refused)
      #expect(failureNow { try db.execute("INSERT INTO words VALUES (\(card))") }?.code == .refused)
    }
  }

  @Test func exceptionsFollowTheirColumnAndCanBeChanged() async throws {
    try await fixture.vault.execute("INSERT INTO parts (sku) VALUES ('4111111111111111')")
    try await fixture.migrate(
      "ALTER TABLE parts RENAME sku TO code; ALTER TABLE parts RENAME TO stock;\n-- coffer:table stock\n-- coffer:allow member in label"
    )
    try await fixture.vault.execute("INSERT INTO stock VALUES ('5555555555554444', 'MBR-1')")
    #expect(
      await failure { try await fixture.migrate("-- coffer:table stock\n-- coffer:allow nothing") }?
        .code == .refused)
  }

  @Test(arguments: [
    ("@high CREATE TABLE t (number, cardCVV2)", CofferError.Code.refused),
    ("ALTER TABLE cards ADD COLUMN security_code", .refused),
    ("ALTER TABLE notes ADD COLUMN x DEFAULT '4111111111111111'", .refused),
    ("@low CREATE TABLE t AS SELECT '4111111111111111' AS a", .refused),
    ("INSERT INTO parts (label) VALUES ('x'); ALTER TABLE parts RENAME label TO passwd", .refused),
    ("\n-- coffer:class highly-sensitive\nCREATE TABLE t (a)", .refused),
    ("@low -- coffer:retain 9 days after nothing\nCREATE TABLE t (a)", .invalidInput),
    ("@low -- coffer:retain 9 weeks\nCREATE TABLE t (a)", .invalidInput),
    ("@low -- coffer:allow card-numbr in a\nCREATE TABLE t (a)", .invalidInput),
    ("@low -- coffer:subject a of nobody\nCREATE TABLE t (a)", .invalidInput),
    (
      "@low CREATE TABLE t (a, b, c AS (a || b) STORED); INSERT INTO t VALUES ('41111111', '11111111')",
      .refused
    ),
    ("CREATE VIEW v AS SELECT 1 AS a; @low CREATE VIRTUAL TABLE t USING fts5(a, content=v)", .sql),
    ("-- coffer:table absent\n-- coffer:retain forever", .notFound),
    ("-- coffer:table notes", .invalidInput),
  ])
  func schemaThatBreaksThePolicyIsRefused(sql: String, code: CofferError.Code) async {
    #expect(await failure { try await fixture.migrate(classed(sql)) }?.code == code)
  }

  @Test func suspiciousNamesOnlyWarn() async throws {
    try await fixture.migrate(classed("@low CREATE TABLE t (id, diagnosis)"))
    #expect(
      notices.values.last?.kind == .suspiciousColumn
        && notices.values.last?.description.contains("diagnosis") == true)
  }
}

@Suite struct EarlyClosingTests {
  @Test func afterEachUse() async throws {
    let fixture = try await Fixture.pharmacy(
      configuration: .with { $0.policy.highlySensitiveCloses = .afterEachUse })
    for _ in 0..<3 {
      #expect(
        await failure { try await fixture.vault.lines("SELECT * FROM cards") }?.code == .locked)
      try await fixture.vault.execute("UPDATE patients SET name = 'still open'")
      try await fixture.vault.unlock()
      #expect(try await fixture.vault.lines("SELECT count(*) FROM cards, prescriptions") == ["1"])
    }
    try copyItem(pharmacySchemas, to: fixture.directory["Schemas"])
    #expect(await failure { try await fixture.migrate("SELECT 1") }?.code == .locked)
  }

  @Test func afterEachUseForAReadThatBeganEarlierToo() async throws {
    let fixture = try await Fixture.pharmacy(
      configuration: .with {
        ($0.policy.highlySensitiveCloses, $0.gracePeriod) = (.afterEachUse, .milliseconds(1))
      })
    let (vault, started, closed) = (fixture.vault, Signal(), Signal())
    try await vault.hold().release()
    let read = Task {
      try await vault.read { db in
        _ = try db.fetchAll("SELECT * FROM settings")
        started.fire()
        closed.block()
        return failureNow { try db.fetchAll("SELECT * FROM cards") }?.code
      }
    }
    await started.wait()
    try await vault.unlock()
    try await vault.execute("UPDATE cards SET id = id")
    try await vault.hold().release()
    closed.fire()
    #expect(try await read.value == .locked)
  }

  @Test func whenIdleWithoutDisturbingOtherReads() async throws {
    let fixture = try await Fixture(migrations: pharmacySchemas, configuration: .with { _ in })
    await fixture.vault.close()
    var configuration = fixture.configuration
    configuration.policy.highlySensitiveCloses = .whenIdle(.milliseconds(300))
    let vault = try await Vault.open(
      at: fixture.vault.path, unlockingWith: fixture.passphrase, configuration: configuration)
    let (started, closed) = (Signal(), Signal())
    let read = Task {
      try await vault.read { db in
        _ = try db.fetchAll("SELECT * FROM settings")
        started.fire()
        closed.block()
        return try db.fetchOne(Int.self, "SELECT count(*) FROM patients")
      }
    }
    await started.wait()
    try await eventually { try await vault.status().files.last?.isOpen == false }
    closed.fire()
    #expect(try await read.value == 0 && vault.lockState == .unlocked)
    #expect(await failure { try await vault.lines("SELECT * FROM cards") }?.code == .locked)
    await vault.close()
    withExtendedLifetime(fixture) {}
  }
}
