import TestSupport
import Testing

/// A vault beside one plain database with the same schema.
struct OneFile {
  let fixture: Fixture
  private let plain: Connection

  init(_ schema: String) async throws {
    fixture = try await Fixture(schema: classed(schema))
    plain = try Connection.inMemory()
    try plain.runScript(classed(schema) + "; PRAGMA foreign_keys = ON")
  }

  func migrate(_ script: String) async throws {
    try await fixture.migrate(classed(script))
    try plain.runScript(classed(script))
  }

  /// Each script is one transaction. Both must run it, and give the same names and rows.
  func expectSame(_ scripts: String..., sourceLocation: SourceLocation = #_sourceLocation)
    async throws
  {
    for script in scripts {
      let expected = try runPlain(script)
      let actual = try await fixture.vault.write { db in
        try db.run(script: script).map { Self.lines($0.columnNames, $0.rows) }
      }
      #expect(actual == expected, "\(script)", sourceLocation: sourceLocation)
      guard let query = SQLScript(script).statements.first?.sql, query.is(0, "select"),
        expected.count == 1
      else { continue }
      #expect(
        try await fixture.vault.lines(script) == Array(expected[0].dropFirst()), "\(script)",
        sourceLocation: sourceLocation)
    }
  }

  func expectBothFail(_ scripts: String..., sourceLocation: SourceLocation = #_sourceLocation)
    async throws
  {
    for script in scripts {
      let expected = try #require(
        failureNow { try runPlain(script) }, "\(script)", sourceLocation: sourceLocation)
      let actual = await failure { try await fixture.vault.write { try $0.run(script: script) } }
      #expect(actual?.code == expected.code, "\(script)", sourceLocation: sourceLocation)
    }
  }

  private func runPlain(_ script: String) throws -> [[String]] {
    try plain.run("BEGIN")
    do {
      let results = try SQLScript(script).statements.map { part in
        let statement = try plain.prepare(part.sql.text)
        return Self.lines(statement.columns.names, try statement.rows())
      }
      try plain.run("COMMIT")
      return results
    } catch {
      if plain.isInTransaction { try plain.run("ROLLBACK") }
      throw error
    }
  }

  private static func lines(_ names: [String], _ rows: [Row]) -> [String] {
    [names.joined(separator: "|")] + rows.map(\.line)
  }
}
