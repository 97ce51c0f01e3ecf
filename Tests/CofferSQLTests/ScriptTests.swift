import TestSupport
import Testing

@Suite struct ScriptTests {
  @Test func semicolonsCutOnlyBetweenStatements() {
    let script = SQLScript(
      """
      SELECT ';', "a;b", [c;d], `e;f` /* ; */ -- ;
      ;;
      CREATE TEMP TRIGGER t AFTER INSERT ON x BEGIN
        SELECT CASE WHEN 1 THEN 2 END; DELETE FROM y;
      END;
      SELECT 'it''s;'
      """)
    #expect(script.statements.map(\.line) == [1, 3, 6])
    #expect(script.statements[1].sql.text.hasSuffix("DELETE FROM y;\nEND"))
    #expect(!script.isComplete)
  }

  @Test(arguments: [
    ("SELECT 1;", true), ("SELECT 1; -- done", true), ("", true), ("SELECT ';", false),
    ("SELECT 1; /* open", false), ("CREATE TRIGGER t AFTER INSERT ON x BEGIN SELECT 1;", false),
  ])
  func completeness(text: String, isComplete: Bool) {
    #expect(SQLScript(text).isComplete == isComplete)
  }

  @Test func namesAreUnquoted() {
    let sql = SQLText(#""a""b" [c d] `e``f` 'g''h' İx"#)
    #expect(
      sql.tokens.indices.map { sql.name(at: $0)?.description } == [
        "a\"b", "c d", "e`f", "g'h", "İx",
      ])
  }

  @Test func quotingSurvivesCombiningMarks() {
    let name = "a\"\u{301}; DROP"
    #expect(SQLText(name.quotedName).tokens.count == 1)
  }

  @Test func interpolationBinds() {
    let condition: SQL = "b = \("x'; --")"
    let missing: Int? = nil
    let sql: SQL =
      "SELECT \(name: "o\"dd") WHERE \(condition) AND c IN \([1, 2]) AND d IS \(missing), \([UInt8]([1]))"
    #expect(sql.text == #"SELECT `o"dd` WHERE b = ? AND c IN (?, ?) AND d IS ?, ?"#)
    #expect(sql.values == [.text("x'; --"), .integer(1), .integer(2), .null, .blob([1])])
  }

  @Test func descriptionsHoldNoValue() throws {
    let sql: SQL = "SELECT 'secret', 4111, x'ab', \("secret")"
    let row = try Connection.inMemory().rows("SELECT 'secret' AS a")[0]
    var shown = "\(sql) \(row) \(row.values) \(String(reflecting: row.values[0]))"
    dump((sql, row, row.values), to: &shown)
    #expect(sql.description == "SELECT ?, ?, ?, ?")
    #expect(!shown.contains("secret"))
  }

  @Test(arguments: [
    "SELECT 1 'a' 'secret'", "SELECT 'secret", "SELECT json_extract('{}', 'secret')",
    "SELECT * FROM words WHERE words MATCH 'secret:x'",
    "SELECT * FROM words WHERE words MATCH '*secret'",
    "SELECT * FROM old WHERE old MATCH '\"secret'", "SELECT json('secret')",
  ])
  func errorsHoldNoValue(sql: String) throws {
    let connection = try Connection.inMemory()
    try connection.runScript(
      "CREATE VIRTUAL TABLE words USING fts5(a); CREATE VIRTUAL TABLE old USING fts4(a)")
    let error = try #require(failureNow { try connection.run(sql) })
    #expect(!error.description.contains("secret"))
  }

  @Test func statementFailsSafelyAfterItsConnectionCloses() throws {
    let connection = try Connection.inMemory()
    let statement = try connection.prepare("SELECT 1 UNION SELECT 2")
    #expect(try statement.step())
    connection.close()
    #expect(failureNow(statement.step)?.code == .closed)
  }
}
