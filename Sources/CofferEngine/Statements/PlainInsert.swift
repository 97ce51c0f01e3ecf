import CofferCore
import CofferSQL
import CofferSchema

/// `INSERT INTO t (a, b) VALUES (?, ?)`, into a table with no trigger but the value guard's.
///
/// That trigger makes SQLite copy each page that the statement changes, so that it could be undone.
/// Here every value is known beforehand, so they are judged as they are bound, and the statement is
/// compiled with the trigger empty. `OR FAIL` is then the same as the default, since one row's
/// constraints are all checked before it is written.
extension VaultConnection {
  /// Nil if `sql`, which has compiled with `facts`, is no such statement.
  func compilePlainInsert(_ sql: SQLText, like facts: StatementFacts) throws -> (
    Statement, StatementFacts
  )? {
    guard isReusable || role == .schemaEditor, sql.has(at: 0, "insert", "into"),
      !facts.hasOtherSources, let table = sql.name(at: 2),
      let object = schema[table], object.type == .table, !object.isVirtualTable,
      object.sql?.holds(word: "conflict") == false
    else { return nil }
    let values = sql.is(3, "(") ? sql.endOfGroup(at: 3) : 3
    guard sql.has(at: values, "values", "("),
      sql.tokens.indices.dropFirst(sql.endOfGroup(at: values + 1)).allSatisfy({ sql.is($0, ";") }),
      sql.items(inGroupAt: values + 1).allSatisfy({ sql.text($0) == "?" })
    else { return nil }

    let shape = try TableShape(table, on: sqlite)
    let names =
      values == 3
      ? shape.columns.map(\.name)
      : sql.items(inGroupAt: 3).compactMap { sql.name(at: $0.lowerBound) }
    let byName = Dictionary(guards.columns(of: table).map { ($0.column, $0) }) { first, _ in first }
    let given = Set(names)
    let guarded = names.compactMap { name in
      byName[name].map { ($0, shape[name]?.declaredType.folded == "text") }
    }
    guard guarded.count == names.count,
      shape.columns.allSatisfy({
        !$0.isGenerated && (given.contains($0.name) || $0.hasHarmlessDefault)
      })
    else { return nil }

    let plain = StatementFacts(mayReplace: facts.mayReplace)
    plain.guardedValues = guarded
    let text = "INSERT OR FAIL " + sql.text(1..<sql.tokens.count)
    return (try authorizer.judging(plain) { try sqlite.prepare(text) }, plain)
  }
}

extension TableShape.Column {
  /// Whether what it gets when it is left out is too plain for the guard to refuse.
  fileprivate var hasHarmlessDefault: Bool {
    guard let value = defaultSQL?.folded else { return true }
    return [
      "0", "1", "''", "null", "true", "false", "current_timestamp", "current_date", "current_time",
    ].contains(value)
  }
}
