import Foundation
import TestSupport
import Testing

@testable import CofferEngine

/// The schema is too large for a writer to get every trigger at once.
@Suite struct TableTriggersTests {
  static let card = "'4111111111111111'"
  static let schema = classed(
    """
    @middle CREATE TABLE parents (id INTEGER PRIMARY KEY);
    @low CREATE TABLE children (id INTEGER PRIMARY KEY, parent REFERENCES parents ON DELETE CASCADE);
    @middle CREATE TABLE grandchildren (child REFERENCES children ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED);
    @low CREATE TABLE notes (a);
    @low CREATE TABLE copies (a);
    @low CREATE VIRTUAL TABLE words USING fts5(a);
    CREATE TRIGGER copying AFTER UPDATE ON notes BEGIN INSERT INTO copies VALUES (NEW.a || '11111111'); END;
    @middle CREATE TABLE hub (id INTEGER PRIMARY KEY);
    \((0..<45).map { "@low CREATE TABLE spoke\($0) (hub REFERENCES hub ON DELETE CASCADE);" }.joined(separator: "\n"))
    INSERT INTO parents VALUES (1), (2); INSERT INTO children VALUES (1, 1), (2, 2); INSERT INTO grandchildren VALUES (1), (2);
    INSERT INTO notes VALUES ('a'); INSERT INTO hub VALUES (1); INSERT INTO spoke44 VALUES (1)
    """)

  let fixture: Fixture
  var vault: Vault { fixture.vault }

  init() async throws {
    fixture = try await Fixture(
      migrations: Migrations(embedding: ["1_schema.sql": Self.schema]),
      configuration: .with { _ in })
  }

  private static func triggerCount(_ db: Writer) throws -> Int {
    try db.runInternal("SELECT count(*) FROM sqlite_temp_schema WHERE name GLOB '_coffer_guard*'")[
      0
    ].decode(Int.self)
  }

  private static func expectEnforced(
    _ db: Writer, sourceLocation: SourceLocation = #_sourceLocation
  ) {
    let codes = ["INSERT INTO notes VALUES (\(card))", "INSERT INTO children VALUES (9, 9)"].map {
      sql in
      failureNow { try db.execute(SQL(raw: sql)) }?.code
    }
    #expect(codes == [.refused, .constraint], sourceLocation: sourceLocation)
  }

  @Test func aWriteInstallsOnlyWhatItReaches() async throws {
    try await vault.write { db in
      let before = try Self.triggerCount(db)
      #expect(failureNow { try db.execute("UPDATE notes SET a = '41111111'") }?.table == "copies")
      let after = try Self.triggerCount(db)
      #expect(before == 0 && after == 4)
    }
  }

  @Test func aCascadeReachesTablesThatWereNeverWritten() async throws {
    try await vault.execute("DELETE FROM parents WHERE id = 1; DELETE FROM hub")
    #expect(
      try await vault.lines("SELECT child FROM grandchildren UNION ALL SELECT hub FROM spoke44")
        == ["2"])
  }

  @Test(arguments: ["transaction", "savepoint", "SQL", "conflict"], [false, true])
  func aRollbackTakesNoTriggerAway(kind: String, afterCursor: Bool) async throws {
    struct GivesUp: Error {}
    let install: @Sendable (Writer) throws -> Void = { db in
      if afterCursor { _ = try db.cursor("SELECT 1").next() }
      Self.expectEnforced(db)
    }
    let error = await failure {
      try await vault.write { db in
        switch kind {
        case "savepoint":
          try? db.savepoint {
            try install(db)
            throw GivesUp()
          }
        case "SQL":
          try db.execute("SAVEPOINT own")
          try install(db)
          try db.execute("ROLLBACK TO own")
        case "conflict":
          try install(db)
          try db.execute("INSERT OR ROLLBACK INTO parents VALUES (1)")
        default:
          try install(db)
          throw GivesUp()
        }
        Self.expectEnforced(db)
      }
    }
    #expect((error == nil) == ["savepoint", "SQL"].contains(kind))
    for _ in 0..<2 { try await vault.write { Self.expectEnforced($0) } }
  }

  @Test func aDeferredKeyIsCheckedAfterItsFirstUseWasRolledBack() async throws {
    let error = await failure {
      try await vault.execute(
        "SAVEPOINT own; INSERT INTO grandchildren VALUES (8); ROLLBACK TO own; INSERT INTO grandchildren VALUES (9)"
      )
    }
    #expect(error?.code == .constraint)
    try await vault.execute("SAVEPOINT own; INSERT INTO grandchildren VALUES (8); ROLLBACK TO own")
  }

  @Test func aCursorOutlivesFirstWritesAndTheirFailures() async throws {
    let seen = try await vault.write { db in
      try db.execute("INSERT INTO words VALUES ('before')")
      let rows = try db.cursor(Int.self, "SELECT id FROM parents UNION ALL SELECT id FROM hub")
      var seen: [Int] = []
      while let id = try rows.next() {
        seen.append(id)
        try db.execute(
          "INSERT INTO \(name: "spoke\(seen.count)") VALUES (1); INSERT INTO words VALUES ('during')"
        )
        Self.expectEnforced(db)
      }
      return seen
    }
    #expect(seen == [1, 2, 1])
    #expect(
      try await vault.lines("SELECT count(*) FROM words WHERE words MATCH 'before OR during'") == [
        "4"
      ])
    try await vault.execute("INSERT INTO words (words) VALUES ('integrity-check')")
  }

  @Test func aWriteThatOutlivesALockStillGuardsAndSaysWhatIsLocked() async throws {
    try await vault.execute("INSERT INTO copies VALUES (1)")
    let (hasBegun, isLocked) = (Signal(), Signal())
    let write = Task { [vault] in
      try await vault.write { db in
        try db.execute("INSERT INTO copies VALUES (2)")
        hasBegun.fire()
        isLocked.block()
        return ["INSERT INTO notes VALUES (\(Self.card))", "INSERT INTO children VALUES (9, 9)"].map
        { sql in
          failureNow { try db.execute(SQL(raw: sql)) }?.code
        }
      }
    }
    await hasBegun.wait()
    await vault.lock(within: .zero)
    isLocked.fire()
    #expect(try await write.value == [.refused, .locked])
  }

  @Test func aWideRowIsCompiledOnceInWhateverOrderItsKeysCome() async throws {
    let names = (0..<600).map { "measurement_\($0)" }
    let wide = try await Fixture.quiet("@low CREATE TABLE wide (\(names.joined(separator: ", ")))")
    let counts = try await wide.vault.write { db in
      try (0..<3).map { round in
        try db.insert(
          fields: names.enumerated().map { ($1, SQLValue.integer(Int64($0 + round))) }.shuffled(),
          into: "wide")
        return try db.transaction.withConnection(\.sqlite.compileCount)
      }
    }
    #expect(Set(counts).count == 1)
    #expect(
      try await wide.vault.lines("SELECT measurement_0, measurement_599 FROM wide") == [
        "0|599", "1|600", "2|601",
      ])
  }

  @Test(arguments: [false, true])
  func installingThemLeavesTheLastRowID(byCursor: Bool) async throws {
    try await vault.write { db in
      try db.execute("INSERT INTO copies (rowid, a) VALUES (7, 'x')")
      if byCursor { _ = try db.cursor("SELECT * FROM notes").next() }
      try db.execute("INSERT INTO hub VALUES (last_insert_rowid())")
    }
    #expect(try await vault.lines("SELECT id FROM hub") == ["1", "7"])
  }

  /// So many that each connection makes them in bulk.
  @Test func manyViewsOverSeveralFilesAnswerAsAFewDo() async throws {
    let views = (1...40).map {
      "CREATE VIEW IF NOT EXISTS \"view \($0)\"(n) AS SELECT a + \($0) FROM near UNION ALL SELECT a FROM far;"
    }
    let fixture = try await Fixture(
      schema: classed(
        """
        @low CREATE TABLE near (a); @middle CREATE TABLE far (a); \(views.joined())
        CREATE TRIGGER adding INSTEAD OF INSERT ON "view 7" BEGIN INSERT INTO far VALUES (new.n); END;
        """))
    let vault = fixture.vault
    try await vault.execute("INSERT INTO near VALUES (1); INSERT INTO `view 7` VALUES (5)")
    #expect(try await vault.lines("SELECT n FROM `view 40`") == ["41", "5"])
    #expect(
      try await vault.lines("SELECT count(*) FROM sqlite_schema WHERE type = 'view'") == ["40"])
    await vault.lock()
    #expect(await failure { try await vault.lines("SELECT n FROM `view 40`") }?.code == .locked)
  }
}
