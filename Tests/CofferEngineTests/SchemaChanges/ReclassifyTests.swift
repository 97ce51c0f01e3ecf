import Foundation
import TestSupport
import Testing

@Suite struct ReclassifyTests {
  static let schema = classed(
    """
    @low CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT UNIQUE, size AS (length(body)));
    CREATE INDEX by_size ON notes (size) WHERE size > 1;
    @low CREATE TABLE tags (note REFERENCES notes ON DELETE CASCADE, tag);
    @low CREATE VIRTUAL TABLE words USING fts5(body, content=notes, content_rowid=id);
    CREATE TRIGGER indexing AFTER INSERT ON notes BEGIN INSERT INTO words (rowid, body) VALUES (NEW.id, NEW.body); END;
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) INSERT INTO notes (body) SELECT 'confidential ' || hex(randomblob(i % 40)) || i FROM n;
    INSERT INTO tags (rowid, note, tag) VALUES (7, 1, 'x');
    DELETE FROM notes WHERE id > 800;
    """)

  @Test func aTableMovesWholeAndLeavesNoTrace() async throws {
    let fixture = try await Fixture(schema: Self.schema)
    let vault = fixture.vault
    let rows = try await vault.lines("SELECT * FROM notes")
    #expect(
      await failure { try await fixture.migrate("-- coffer:reclassify notes highly-sensitive") }?
        .code == .refused)
    try await fixture.migrate(
      "-- coffer:reclassify notes highly-sensitive complete-unless-open\n-- coffer:retain forever")
    #expect(
      try await fixture.filesHolding("confidential").hasOnly {
        $0.hasPrefix("highly-sensitive.complete-unless-open")
      })
    #expect(try await vault.lines("SELECT * FROM notes") == rows)
    #expect(try await vault.lines("PRAGMA integrity_check") == ["ok"])
    #expect(
      try await vault.lines("SELECT count(*) FROM notes INDEXED BY by_size WHERE size > 1") == [
        "800"
      ])
    try await vault.execute("INSERT INTO notes (body) VALUES ('fresh')")
    #expect(try await vault.lines("SELECT rowid FROM words WHERE words MATCH 'fresh'") == ["901"])
    #expect(
      await failure { try await vault.execute("INSERT INTO tags VALUES (5000, 'y')") }?.code
        == .constraint)

    try await fixture.migrate(
      "-- coffer:reclassify tags highly-sensitive complete-unless-open\n-- coffer:retain forever")
    #expect(try await vault.lines("SELECT rowid FROM tags") == ["7"])
    try await vault.execute("DELETE FROM notes WHERE id = 1")
    #expect(try await vault.lines("SELECT * FROM tags").isEmpty)
    #expect(try await vault.auditLog().allSatisfy { $0.event != .reclassify })
  }

  @Test func loweringIsGuardedAndAudited() async throws {
    let fixture = try await Fixture(
      schema: classed("@high CREATE TABLE t (n); INSERT INTO t VALUES ('4111111111111111')"))
    #expect(
      await failure { try await fixture.migrate("-- coffer:reclassify t sensitive") }?.code
        == .refused)
    #expect(
      try await fixture.filesHolding("4111111111111111").hasOnly { $0.hasPrefix("highly") })
    try await fixture.migrate("UPDATE t SET n = 1;\n-- coffer:reclassify t consumer-grade none")
    try await fixture.restart()
    #expect(try await fixture.vault.lines("SELECT * FROM t") == ["1"])
    #expect(
      try await fixture.vault.auditLog().filter { $0.event == .reclassify }.map(\.note) == [
        "highly-sensitive/complete to consumer-grade/none"
      ])
  }

  @Test(arguments: [
    "reclassify", "reclassify t", "reclassify t secret", "reclassify u sensitive",
    "reclassify t sensitive none", "reclassify t sensitive complete x",
  ])
  func aBadDirectiveIsNamed(directive: String) async throws {
    let fixture = try await Fixture(schema: classed("@low CREATE TABLE t (n)"))
    #expect(
      await failure { try await fixture.migrate("\n-- coffer:\(directive)") }?.message.contains(
        "2_step.sql:2") == true)
  }
}
