import Foundation
import TestSupport
import Testing

@testable import Coffer

@Suite struct LargePurgeTests {
  private static func fixture(_ definition: String, _ more: String = "") async throws -> Fixture {
    try await Fixture(
      schema: classed(
        "@middle -- coffer:retain 30 days after at\nCREATE TABLE t \(definition);\n\(more)"),
      configuration: .with { $0.purgeInterval = nil })
  }

  private static func countCommits(of vault: Vault) -> Recorder<Bool> {
    let commits = Recorder<Bool>()
    vault.store.changes.onCommit(commits.add)
    return commits
  }

  @Test(arguments: ["(at, a)", "(at, a, b DEFAULT 1, PRIMARY KEY (b, a)) WITHOUT ROWID"])
  func manyRowsGoInManyCommits(definition: String) async throws {
    let fixture = try await Self.fixture(definition)
    try await fixture.vault.execute(
      series(3_000)
        + "INSERT INTO t (at, a) SELECT iif(i % 10, '2001-01-01', date()), i || printf('%.900c', 'x') FROM s"
    )
    let commits = Self.countCommits(of: fixture.vault)
    #expect(try await fixture.vault.purge().map(\.deleted) == [2_700])
    let count = commits.values.count
    #expect(try await fixture.vault.purge().map(\.deleted) == [0])
    let withNothingDue = commits.values.count - count
    #expect(count > withNothingDue + 1)
  }

  @Test(arguments: ["", "TEXT", "INTEGER", "REAL", "TEXT COLLATE NOCASE"])
  func anIndexChangesNothingButThePagesThatAreRead(type: String) async throws {
    let spellings = [
      "datetime(x)", "date(x)", "strftime('%Y-%m-%dT%H:%M:%fZ', x)",
      "datetime(x, '+23 hours') || '+23:00'", "datetime(x, '-23 hours') || '-23:00'",
      "' ' || datetime(x)", "unixepoch(x)", "unixepoch(x) + 0.5", "unixepoch(x) * 1000",
      "unixepoch(x) * 1000000", "unixepoch(x) * 1000000000",
      "'' || unixepoch(x)", "strftime('%Y%m%d%H%M%S', x)", "0 + strftime('%Y%m%d', x)",
      "julianday(x)", "NULL", "'soon'", "x'00'", "-1", "9e18 * 9",
    ]
    let rows =
      "WITH times(x) AS (SELECT datetime('now', value || ' hours', '+30 minutes') FROM json_each('[-90000, -9000, -770, -745, -722, -719, -700, -670, 0, 9000]')) "
    var outcomes: [[String]] = []
    let source = try await Self.fixture("(at \(type))")
    try await source.vault.execute(
      rows + "INSERT INTO t "
        + spellings.map { "SELECT \($0) FROM times" }.joined(separator: " UNION ALL "))
    let values = try await source.vault.read { try $0.fetchAll("SELECT at FROM t") }.map(\.values)
    for index in ["", "CREATE INDEX by_time ON t (at)"] {
      let fixture = try await Self.fixture("(at \(type))", index)
      try await fixture.vault.write { db in
        for row in values { try db.execute(SQL(raw: "INSERT INTO t VALUES (?)", values: row)) }
      }
      let result = try #require(try await fixture.vault.purge().first)
      #expect(result.deleted > 30 && result.unreadable > 30 && result.failure == nil)
      outcomes.append(
        try await fixture.vault.lines("SELECT rowid FROM t ORDER BY 1") + [
          "\(result.deleted) \(result.unreadable)"
        ])
    }
    #expect(outcomes[0] == outcomes[1])
  }

  @Test(arguments: ["datetime()", "unixepoch()", "unixepoch() * 1000"])
  func withNothingDueFewPagesAreRead(time: String) async throws {
    let fixture = try await Self.fixture("(at)", "CREATE INDEX by_time ON t (at)")
    try await fixture.vault.execute(series(50_000) + "INSERT INTO t SELECT \(time) FROM s")
    try await fixture.restart()
    try await fixture.vault.unlock()
    let pages = try await fixture.vault.scheduler.run(.read) { transaction in
      try transaction.withConnection { connection in
        let before = connection.sqlite.pageReads
        let found = try ExpiredRows(of: connection.schema.catalog.tables[0], at: Date())?.find(
          on: connection)
        #expect(found?.identities == [])
        return connection.sqlite.pageReads - before
      }
    }
    #expect(pages < 20)
  }

  @Test func rowsThatReferToEachOtherGoInEitherOrderAndInCircles() async throws {
    let fixture = try await Self.fixture(
      "(id INTEGER PRIMARY KEY, at, next REFERENCES t)", "CREATE INDEX by_next ON t (next)")
    try await fixture.vault.execute(
      series(600)
        + "INSERT INTO t SELECT i, '2001-01-01', CASE WHEN i IN (200, 201) THEN NULL WHEN i < 200 THEN i + 1 WHEN i = 401 THEN 600 ELSE i - 1 END FROM s"
    )
    #expect(try await fixture.vault.purge().map { [$0.deleted, $0.referenced] } == [[600, 0]])
  }

  @Test func aRowThatIsRenewedBeforeItsTurnStays() async throws {
    let fixture = try await Self.fixture(
      "(id INTEGER PRIMARY KEY, at)",
      "CREATE TRIGGER renewing AFTER DELETE ON t WHEN OLD.id = 500 BEGIN UPDATE t SET at = date() WHERE id = 1; END"
    )
    try await fixture.vault.execute(series(500) + "INSERT INTO t SELECT i, '2001-01-01' FROM s")
    #expect(try await fixture.vault.purge().map(\.deleted) == [499])
    #expect(try await fixture.vault.lines("SELECT id FROM t") == ["1"])
  }

  @Test func aLargeFileAndManyRecordsGoInParts() async throws {
    let fixture = try await Self.fixture("(at)")
    let vault = fixture.vault
    try await vault.files.put(
      Data(repeating: 113, count: 6 << 20), as: "scan",
      options: FileOptions(.sensitive, retention: .days(1)))
    let lines = (0..<700).map { _ in "{\"a\":\"\(String(repeating: "x", count: 3_000))\"}\n" }
      .joined()
    try await vault.importRecords(
      from: fixture.directory.write(lines.utf8, to: "in.jsonl"), into: "notes",
      options: RecordOptions(retention: .days(1)))
    fixture.clock.advance(by: .seconds(3 * 86_400))
    let commits = Self.countCommits(of: vault)
    #expect(
      try await vault.purge().filter { $0.deleted > 0 }.map { "\($0.name) \($0.deleted)" } == [
        "files: 1", "records:notes 700",
      ])
    #expect(
      try await fixture.filesHolding("qqqqqqqq", "xxxxxxxx") == [] && commits.values.count > 3)
  }

  @Test func aRetentionThatAMigrationHasEndedDeletesNoMore() async throws {
    let fixture = try await Self.fixture("(at)")
    let vault = fixture.vault
    try await vault.execute("INSERT INTO t VALUES ('2001-01-01')")
    let pass = try await PurgePass(
      scheduler: vault.scheduler, catalog: vault.scheduler.catalog(), now: Date(),
      processName: "test")
    try await fixture.migrate("-- coffer:table t\n-- coffer:retain forever")
    #expect(try await TablePurge(pass: pass).run().map(\.failure?.code) == [.busy])
    #expect(try await vault.lines("SELECT count(*) FROM t") == ["1"])
  }
}
