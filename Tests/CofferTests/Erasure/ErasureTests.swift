import Foundation
import TestSupport
import Testing

@Suite struct ErasureTests {
  static let schema = classed(
    """
    @middle -- coffer:subject id
    CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, boss REFERENCES staff ON DELETE CASCADE);
    @middle -- coffer:subject id
    CREATE TABLE clients (id INTEGER PRIMARY KEY, name TEXT UNIQUE, rep REFERENCES staff ON DELETE CASCADE);
    @high -- coffer:subject client
    CREATE TABLE bills (id INTEGER PRIMARY KEY, client NOT NULL REFERENCES clients ON DELETE RESTRICT, seller REFERENCES staff, memo TEXT);
    @low CREATE TABLE lines (bill REFERENCES bills, n, item TEXT, PRIMARY KEY (bill, n)) WITHOUT ROWID;
    @middle -- coffer:subject who of clients
    CREATE TABLE visits (who TEXT, note TEXT);
    @middle CREATE VIRTUAL TABLE note_words USING fts5(note, content=visits);
    @middle CREATE VIRTUAL TABLE name_words USING fts4(name);
    CREATE TRIGGER a AFTER INSERT ON visits BEGIN INSERT INTO note_words (rowid, note) VALUES (NEW.rowid, NEW.note); END;
    CREATE TRIGGER b AFTER INSERT ON clients BEGIN INSERT INTO name_words (docid, name) VALUES (NEW.id, NEW.name); END;
    CREATE TRIGGER c AFTER DELETE ON clients BEGIN
      DELETE FROM name_words WHERE docid = OLD.id; INSERT INTO visits VALUES (OLD.id, 'left: ' || OLD.name);
    END;
    INSERT INTO staff VALUES (1, 'boss', NULL), (2, 'rep', 1);
    INSERT INTO clients VALUES (1, 'qzxname', 2), (2, 'other', 2);
    INSERT INTO bills VALUES (1, 1, 2, 'qzxmemo' || hex(zeroblob(9000)) || 'qzxtail'), (2, 2, 2, 'kept');
    INSERT INTO lines VALUES (1, 1, 'qzxitem'), (1, 2, 'qzxitem'), (2, 1, 'kept');
    INSERT INTO visits VALUES (1, 'aqzxnote'), (2, 'kept')
    """)
  static let counts =
    "SELECT "
    + ["staff", "clients", "bills", "lines", "visits"].map { "(SELECT count(*) FROM \($0))" }
    .joined(separator: ", ")

  let fixture: Fixture
  var vault: Vault { fixture.vault }
  let client = Subject(table: "Clients", key: 1)

  init() async throws {
    fixture = try await Fixture(
      schema: Self.schema, configuration: .with { $0.gracePeriod = .milliseconds(50) })
  }

  @Test func keyHolderFindsNoTrace() async throws {
    try await vault.records.put(
      ["text": "qzxrecord"], in: "letters", options: RecordOptions(subject: client))
    try await vault.records.put(
      ["email": "qzx@example.org"], in: "letters", options: RecordOptions(subject: client))
    try await vault.records.put(["text": "kept"], in: "letters")
    #expect(try await Set(fixture.filesHolding("qzx").map { $0.prefix { $0 != "." } }).count == 3)
    let (started, erased) = (Signal(), Signal())
    let oldRead = Task { [vault] in
      await failure {
        try await vault.read { db in
          _ = try db.fetchAll("SELECT 1 FROM clients")
          started.fire()
          erased.block()
        }
      }
    }
    await started.wait()

    let plan = try await vault.planErasure(of: client)
    #expect(
      plan.deletedRows == ["clients": 1, "bills": 1, "lines": 2, "visits": 1]
        && plan.deletedRecords == ["letters": 2])
    #expect(
      try await vault.erase(client).deletedRows["visits"] == 2,
      "with the row that the trigger added")
    #expect(try await fixture.filesHolding("qzx") == [])
    erased.fire()
    #expect(await oldRead.value?.code == .busy)
    #expect(try await vault.lines(Self.counts) == ["2|1|1|1|1"])
    #expect(
      try await vault.lines(
        "SELECT note FROM note_words('kept') UNION ALL SELECT * FROM name_words WHERE name MATCH 'other'"
      ) == ["kept", "other"])
    // SQLite 3.44 checks a full-text index only on a connection that may write.
    #expect(
      try await vault.write { try $0.fetchAll(String.self, "PRAGMA integrity_check") } == ["ok"])
    #expect(try await vault.auditLog().last { $0.event == .erase }?.count == 8)
    #expect(
      await failure { try await vault.execute("INSERT INTO lines VALUES (9, 9, '')") }?.code
        == .constraint, "keys are enforced again")
  }

  /// Rearranging pages leaves stale copies of cells, which deleting does not reach.
  @Test func noStaleCopySurvivesInABusyTable() async throws {
    let fixture = try await Fixture(
      schema: classed(
        "@middle CREATE TABLE people (id INTEGER PRIMARY KEY); @middle CREATE TABLE notes (id INTEGER PRIMARY KEY, person REFERENCES people, text UNIQUE)"
      ))
    try await fixture.vault.write { db in
      var random = SeededGenerator(3)
      try db.execute("INSERT INTO people VALUES (0), (1)")
      for n in 0..<3_000 {
        let text =
          "n\(random.next())\(n % 2 == 0 ? "qzx" : "")"
          + String(repeating: "-", count: random.below(300))
        try db.execute("INSERT INTO notes VALUES (\(random.below(1 << 40)), \(n % 2), \(text))")
      }
    }
    let rest = try await fixture.vault.lines("SELECT * FROM notes WHERE person = 1")
    try await fixture.vault.erase(Subject(table: "people", key: 0))
    #expect(try await fixture.filesHolding("qzx") == [])
    #expect(try await fixture.vault.lines("SELECT * FROM notes") == rest)
  }

  @Test func otherPeoplesRowsStayWithTheReferenceCleared() async throws {
    let erasure = try await vault.erase(Subject(table: "staff", key: 2))
    #expect(
      erasure.deletedRows == ["staff": 1]
        && erasure.clearedReferences == ["clients.rep": 2, "bills.seller": 2])
    #expect(try await vault.lines(Self.counts) == ["1|2|2|3|2"])
  }

  @Test(arguments: [
    (
      "-- coffer:subject id\nCREATE TABLE t (id INTEGER PRIMARY KEY, carer NOT NULL REFERENCES staff)",
      "1, 1"
    ),
    ("CREATE TABLE t (last_name, carer REFERENCES staff)", "'x', 1"),
    ("CREATE TABLE t (bill REFERENCES bills, carer REFERENCES staff)", "2, 1"),
    (
      "-- coffer:subject client\nCREATE TABLE t (client REFERENCES clients, carer NOT NULL REFERENCES staff)",
      "NULL, 1"
    ),
    ("CREATE TABLE t (client REFERENCES clients, carer REFERENCES staff)", "2, 1"),
  ])
  func refusedWhereItWouldTakeOrBreakAnotherPersonsRow(table: String, row: String) async throws {
    try await fixture.migrate(classed("@middle \(table); INSERT INTO t VALUES (\(row))"))
    let error = await failure { try await vault.erase(Subject(table: "staff", key: 1)) }
    #expect(error?.code == .refused && error?.message.contains("t.carer") == true)
    #expect(try await vault.lines("SELECT * FROM staff") == ["1|boss|NULL", "2|rep|1"])
  }

  @Test func rowsDeletedEarlierLeaveNoTraceEither() async throws {
    try await vault.execute(
      "DELETE FROM visits WHERE who = 1; DELETE FROM lines WHERE bill = 1; DELETE FROM bills WHERE id = 1"
    )
    try await fixture.migrate("DROP TRIGGER c; DELETE FROM name_words WHERE docid = 1")
    try await vault.erase(client)
    #expect(try await fixture.filesHolding("qzx") == [])
  }

  @Test func recordsAreFoundByTheRowNotByHowItsKeyWasTyped() async throws {
    for subject in [client, Subject(table: "bills", key: 1), Subject(table: "bills", key: 2)] {
      try await vault.records.put(["a": 1], in: "letters", options: RecordOptions(subject: subject))
    }
    #expect(
      try await vault.erase(Subject(table: "clients", key: "001")).deletedRecords == ["letters": 2])
  }

  @Test func historyTriggerAndSharedKeyAreRefused() async throws {
    try await fixture.migrate(
      classed(
        """
        @middle CREATE TABLE history (who, name); CREATE TRIGGER h AFTER DELETE ON clients BEGIN INSERT INTO history VALUES (OLD.id, OLD.name); END;
        @middle -- coffer:subject id
        CREATE TABLE tenants (tenant, id, PRIMARY KEY (tenant, id)); INSERT INTO tenants VALUES (1, 7), (2, 7)
        """))
    #expect(await failure { try await vault.planErasure(of: client) }?.table == "history")
    #expect(
      await failure { try await vault.erase(Subject(table: "tenants", key: 7)) }?.code == .refused)
    #expect(
      try await vault.inventory().items.filter {
        $0.warnings.contains { $0.contains("neither unique") }
      }.map(\.name) == ["tenants"])
    try await fixture.migrate("-- coffer:table history\n-- coffer:subject who of clients")
    try await vault.erase(client)
    #expect(try await vault.lines("SELECT * FROM history") == [])
  }

  @Test func rebuiltTableKeepsItsSubject() async throws {
    let rebuild =
      "DROP TABLE note_words; DROP TRIGGER c; @middle CREATE TABLE n (COLUMN, note); INSERT INTO n SELECT * FROM visits; DROP TABLE visits; ALTER TABLE n RENAME TO visits"
    #expect(
      await failure {
        try await fixture.migrate(classed(rebuild.replacing("COLUMN", with: "other")))
      }?.code == .invalidInput)
    try await fixture.migrate(classed(rebuild.replacing("COLUMN", with: "who TEXT")))
    #expect(try await vault.erase(client).deletedRows["visits"] == 1)
  }

  @Test func closedCompartmentChangesNothing() async throws {
    let fixture = try await Fixture(
      schema: classed(
        "@low CREATE TABLE people (id INTEGER PRIMARY KEY); @high CREATE TABLE cards (person REFERENCES people); INSERT INTO people VALUES (1)"
      ))
    await fixture.vault.lock()
    #expect(
      await failure { try await fixture.vault.erase(Subject(table: "people", key: 1)) }?.code
        == .locked)
    #expect(try await fixture.vault.lines("SELECT * FROM people") == ["1"])
  }

  @Test func recordsFollowARenamedTableAndNobodyIsNothing() async throws {
    try await vault.records.put(
      ["a": 1], in: "letters", options: RecordOptions(subject: Subject(table: "staff", key: 7)))
    try await fixture.migrate("ALTER TABLE staff RENAME TO team")
    #expect(try await vault.erase(Subject(table: "team", key: 7)).deletedRecords == ["letters": 1])
    #expect(try await vault.erase(Subject(table: "team", key: 7)).isEmpty)
  }
}

@Suite struct RetentionTests {
  let clock = Monitor(Date(timeIntervalSince1970: 1_580_000_000))
  let notices = Recorder<Notice>()

  func fixture(_ schema: String, interval: Duration? = .seconds(3_600)) async throws -> Fixture {
    try await Fixture(
      schema: classed(schema),
      configuration: .with { [clock, notices] in
        ($0.now, $0.onNotice, $0.purgeInterval) = ({ clock.read { $0 } }, notices.add, interval)
      })
  }

  func advance(days: Double) { clock.update { $0 += days * 86_400 } }

  static let log =
    "@middle -- coffer:retain 10 days after at\nCREATE TABLE log (id INTEGER PRIMARY KEY, at);"

  @Test func everySpellingOfATimeIsReadAndTheRestKept() async throws {
    // The cut-off is 09:00 UTC on the first of January.
    clock.update { $0 = Date(timeIntervalSince1970: 1_577_869_200 + 10 * 86_400) }
    let fixture = try await fixture(
      Self.log + """
        INSERT INTO log VALUES (1, '2020-01-01 10:00:00'), (2, '2020-01-01T10:00:00+02:00'), (3, 1577865600), (4, 1577872800),
          (5, 1577865600000), (6, 1577872800000), (7, '1577865600'), (8, NULL), (9, 'qzx'), (10, 20191231), (11, 2458849.5), (12, '2019-12-31'),
          (13, 600000000), (14, 637143264000000000)
        """)
    let result = try #require(try await fixture.vault.purge().first)
    #expect(result.deleted == 5 && result.unreadable == 6)
    #expect(
      try await fixture.vault.lines("SELECT group_concat(id) FROM log") == ["1,4,6,8,9,10,11,13,14"]
    )
  }

  @Test(arguments: ["@middle", "@high"], ["", "DEFERRABLE INITIALLY DEFERRED"])
  func rowsThatAreStillReferredToAreHeld(childClass: String, deferral: String) async throws {
    let fixture = try await fixture(
      Self.log
        + "\(childClass) CREATE TABLE pins (log REFERENCES log \(deferral)); INSERT INTO log VALUES (1, 1e9), (2, 1e9); INSERT INTO pins VALUES (2)"
    )
    #expect(try await fixture.vault.purge().map { [$0.deleted, $0.referenced] } == [[1, 1]])
  }

  @Test func unlockPurgesRowsAndRecordsAndLeavesNothingInTheLog() async throws {
    let fixture = try await fixture(
      Self.log + "ALTER TABLE log ADD note; INSERT INTO log VALUES (1, 1580000000, 'qzx')")
    try await fixture.vault.records.put(
      ["a": "qzx"], in: "notes", id: "short", options: RecordOptions(retention: .days(5)))
    try await fixture.vault.records.put(
      ["a": 1], in: "notes", id: "long", options: RecordOptions(retention: .days(50)))
    await fixture.vault.lock()
    advance(days: 11)
    try await fixture.vault.unlock()
    #expect(try await fixture.vault.lines("SELECT * FROM log") == [])
    #expect(try await fixture.vault.records.list("notes").records.map(\.id) == ["long"])
    #expect(try await fixture.filesHolding("qzx") == [])
  }

  @Test func timerPurges() async throws {
    let fixture = try await fixture(
      Self.log + "INSERT INTO log VALUES (1, 1580000000)", interval: .milliseconds(20))
    advance(days: 11)
    try await eventually { try await fixture.vault.lines("SELECT * FROM log").isEmpty }
    #expect(fixture.vault.lockState == .unlocked)
  }

  @Test func jumpOfTheClockPausesUntilSomeonePurges() async throws {
    let fixture = try await fixture(Self.log + "INSERT INTO log VALUES (1, 1580000000)")
    advance(days: 400)
    for _ in 0..<2 {
      try await fixture.restart()
      try await fixture.device.unlock()
    }
    #expect(
      try await fixture.vault.lines("SELECT id FROM log") == ["1"]
        && notices.values.map(\.kind) == [.purgeTrouble, .purgeTrouble])
    try await fixture.vault.purge()
    try await fixture.vault.execute("INSERT INTO log VALUES (2, 1580000000)")
    await fixture.vault.lock()
    #expect(try await fixture.vault.purge().first?.failure?.code == .locked)
    try await fixture.vault.unlock()
    #expect(try await fixture.vault.lines("SELECT id FROM log") == [])
  }
}
