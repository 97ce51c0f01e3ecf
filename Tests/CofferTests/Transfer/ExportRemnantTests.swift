import Foundation
import TestSupport
import Testing

/// An export has nothing that was deleted.
@Suite struct ExportRemnantTests {
  struct Index: CustomTestStringConvertible {
    let testDescription: String
    let deletion: String

    init(_ arguments: String, _ deletion: String = "DELETE FROM words WHERE rowid = 2") {
      testDescription = arguments
      self.deletion = deletion
    }
  }

  static let byCommand = "INSERT INTO words (words, rowid, note) VALUES ('delete', 2, 'qzxword')"
  static let indexes = [
    Index("fts5(note)"), Index("fts5(note, prefix = 4, detail = none)"), Index("fts3(note)"),
    Index("fts4(note, languageid=lang)"), Index("\"FTS4\"(note, matchinfo=fts3)"),
    Index("fts5(note, content = t)", byCommand), Index("fts4(note, content=t)"),
    // The row goes, and nobody tells the index.
    Index("fts5(note, content = t, content_rowid = id)", "SELECT 1"),
    Index("fts5(note, content = '')", byCommand),
    Index("fts5(note, content = '', columnsize = 0, detail = none)", byCommand),
    Index("fts5(note, content = '', contentless_delete = 1)"),
    Index("fts5(note, body, content = t)", byCommand),
  ]

  func fixture(_ index: Index, inOneCommit: Bool = false) async throws -> Fixture {
    let fixture = try await Fixture(
      schema: classed(
        "@middle CREATE TABLE t (id INTEGER PRIMARY KEY, note); @middle CREATE VIRTUAL TABLE words USING \(index.testDescription)"
      ))
    let steps = [
      """
      INSERT INTO t VALUES (1, 'kept'), (2, 'qzxword'), (3, 'kept out of the index');
      INSERT INTO words (rowid, note) SELECT * FROM t WHERE id < 3
      """, "\(index.deletion); DELETE FROM t WHERE id = 2",
    ]
    for sql in inOneCommit ? [steps.joined(separator: ";")] : steps {
      try await fixture.vault.execute(sql)
    }
    return fixture
  }

  func holds(_ text: String, _ path: String) throws -> Bool {
    try Data(contents(path)).range(of: Data(text)) != nil
  }

  @Test(arguments: indexes, [false, true])
  func aFullTextIndexHasOnlyLiveWords(index: Index, inOneCommit: Bool) async throws {
    let fixture = try await fixture(index, inOneCommit: inOneCommit)
    let path = fixture.directory["out/plain.db"]
    try FileSystem.makeDirectory(fixture.directory["out"])
    try await fixture.vault.export(to: path, options: ExportOptions(allowsPlaintext: true))
    #expect(try !holds("qzx", path) && !holds("filler", path))
    #expect(try FileSystem.list(fixture.directory["out"]) == ["plain.db"])
    let export = try Connection(path: path, access: .readWrite)
    #expect(
      try export.rows("SELECT rowid FROM words WHERE words MATCH 'kept'").map(\.line) == ["1"])
    #expect(try export.value(Int.self, "PRAGMA freelist_count") == 0)
  }

  @Test(arguments: [indexes[0], indexes[5], indexes[8]])
  func soHasOneThatIsExportedAloneOrEncrypted(index: Index) async throws {
    let fixture = try await fixture(index)
    let path = fixture.directory["out.db"]
    try await fixture.vault.export(
      to: path, options: ExportOptions(tables: ["words"], key: SQLCipherKey("k")))
    let export = try Connection(path: path, access: .readWrite)
    try export.run("PRAGMA key = 'k'")
    let counts = try ["kept", "qzx"].map {
      try export.value(
        Int.self, "SELECT count(*) FROM words_data WHERE instr(block, CAST('\($0)' AS BLOB))")
    }
    #expect(counts == [1, 0])
  }

  @Test(arguments: [indexes[0], indexes[5], indexes[10]])
  func ranksAreAsInTheVault(index: Index) async throws {
    let fixture = try await fixture(index)
    try await fixture.vault.execute(
      """
      INSERT INTO words (words, rank) VALUES ('rank', 'bm25(7)');
      INSERT INTO t VALUES (4, 'one'), (5, 'two'), (6, 'three'); INSERT INTO words (rowid, note) SELECT * FROM t WHERE id > 3
      """)
    try await fixture.vault.export(
      to: fixture.directory["out.db"], options: ExportOptions(allowsPlaintext: true))
    let sql = "SELECT rowid, rank FROM words('kept')"
    let exported = try Connection(path: fixture.directory["out.db"], access: .readWrite).rows(sql)
    #expect(try await fixture.vault.lines(sql) == exported.map(\.line))
  }

  @Test(arguments: [indexes[0], indexes[5], indexes[8]])
  func norDoDeletedWordsFollowATableToAWeakerFile(index: Index) async throws {
    let fixture = try await fixture(index)
    let table = index.testDescription.contains("content = t") ? "t" : "words"
    try await fixture.migrate("-- coffer:reclassify \(table) consumer-grade")
    #expect(try await fixture.filesHolding("qzx").filter { $0.hasPrefix("consumer") } == [])
    #expect(try await fixture.vault.lines("SELECT rowid FROM words('kept')") == ["1"])
    #expect(try await fixture.vault.verify(with: fixture.passphrase).problems == [])
  }

  @Test(arguments: [
    "fts5(note, content = t)", "fts5(note, content = t, columnsize = 0)", "fts4(note, content=t)",
  ])
  func anIndexOfOtherTextThanItsRowsHaveFindsWhatItFound(arguments: String) async throws {
    let fixture = try await Fixture(
      schema: classed(
        "@low CREATE TABLE t (id INTEGER PRIMARY KEY, note); @low CREATE VIRTUAL TABLE words USING \(arguments)"
      ))
    try await fixture.vault.execute(
      "INSERT INTO t VALUES (1, 'ke-pt'), (2, 'kept'); INSERT INTO words (rowid, note) VALUES (1, 'kept')"
    )
    let (path, sql) = (
      fixture.directory["out.db"], "SELECT rowid FROM words WHERE words MATCH 'kept'"
    )
    try await fixture.vault.export(to: path, options: ExportOptions())
    #expect(try Connection(path: path, access: .readWrite).rows(sql).map(\.line) == ["1"])
    try await fixture.migrate("-- coffer:reclassify t sensitive")
    #expect(try await fixture.vault.lines(sql) == ["1"])
  }

  @Test func anRTreeHasOnlyLiveEntries() async throws {
    let fixture = try await Fixture(
      schema: classed("@low CREATE VIRTUAL TABLE r USING rtree_i32(id, x0, x1, +label)"))
    // The coordinate's bytes spell qzxw.
    try await fixture.vault.execute(
      "INSERT INTO r VALUES (1, 2, 3, 'kept'), (2, 0x717A7877, 0x717A7877, 'gone')")
    try await fixture.vault.execute("DELETE FROM r WHERE id = 2")
    let path = fixture.directory["out.db"]
    try await fixture.vault.export(to: path, options: ExportOptions())
    #expect(try !holds("qzxw", path))
    #expect(
      try Connection(path: path, access: .readWrite).rows("SELECT * FROM r").map(\.line) == [
        "1|2|3|kept"
      ])
  }
}
