import CofferCore
import CofferSQL
import CofferSchema

/// What one statement of a script returned.
public struct StatementResult: Sendable {
  /// The names of the columns; empty for a statement that returns nothing.
  public let columnNames: [String]
  /// The rows.
  public let rows: [Row]
}

extension StatementResult {
  package init(columnNames: [String], texts: [[String]]) {
    let columns = Row.Columns(columnNames)
    self.init(
      columnNames: columnNames,
      rows: texts.map { Row(columns: columns, values: $0.map(SQLValue.text)) })
  }
}

/// `BEGIN`, `COMMIT` or `ROLLBACK` in SQL that was written for another tool.
package enum TransactionControl {
  case begin, commit, rollback

  package init?(_ sql: SQLText) {
    if sql.is(0, "begin") {
      self = .begin
    } else if sql.is(0, anyOf: "commit", "end") {
      self = .commit
    } else if sql.is(0, "rollback"), !sql.tokens.indices.contains(where: { sql.is($0, "to") }) {
      self = .rollback
    } else {
      return nil
    }
  }
}

extension Writer {
  /// Runs statements as someone typed them, and returns what each one gave.
  ///
  /// The script's own `BEGIN`, `COMMIT` and `ROLLBACK` mark parts of the surrounding transaction.
  /// An error in a script of several statements gives its line.
  @discardableResult
  public func run(script: String) throws -> [StatementResult] {
    try results(of: SQLScript(script).statements)
  }
}

extension Reader {
  /// As `Writer.run(script:)`.
  package func results(of parts: [SQLScript.Part]) throws -> [StatementResult] {
    let savepoint = Name.reservedPrefix + "script"
    var begunAt: Int?
    var results: [StatementResult] = []
    func run(_ part: SQLScript.Part, on connection: VaultConnection) throws {
      guard let control = TransactionControl(part.sql) else {
        let execution = try Execution(connection.compile(part.sql), values: [], on: connection)
        return results.append(
          StatementResult(columnNames: execution.columnNames, rows: try execution.rest()))
      }
      guard (control == .begin) == (begunAt == nil) else {
        throw CofferError(.sql, begunAt == nil ? "There is no BEGIN to end." : "BEGIN is repeated.")
      }
      begunAt = control == .begin ? part.line : nil
      switch control {
      case .begin: try connection.sqlite.run("SAVEPOINT \(savepoint)")
      case .commit: try connection.sqlite.run("RELEASE \(savepoint)")
      case .rollback: try connection.abandon(savepoint: savepoint)
      }
    }
    for part in parts {
      do {
        try transaction.withConnection { try run(part, on: $0) }
      } catch let error as CofferError where parts.count > 1 {
        throw error.at("Line \(part.line)")
      }
    }
    if let begunAt {
      throw CofferError(
        .sql, "The BEGIN on line \(begunAt) has no COMMIT.", hint: "Is the script cut short?")
    }
    return results
  }
}
