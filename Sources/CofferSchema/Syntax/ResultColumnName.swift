import CofferSQL

/// SQLite names a result column that has no alias after its own text. So a column whose text is
/// changed needs the old text as its alias.
extension TableReferences.ResultColumn {
  /// After one of these words, a name belongs to the expression.
  private static let operators: [String] = [
    "and", "or", "not", "is", "in", "like", "glob", "regexp", "match", "between", "escape",
    "collate", "over", "from",
  ]

  /// The name that the column takes from its text; nil if it has its name from elsewhere.
  func nameFromText(in sql: SQLText) -> String? {
    guard !hasAlias(in: sql), !isNamedAfterAColumn(in: sql) else { return nil }
    // SQLite takes everything up to the next token, comments too.
    let next = sql.tokens.dropFirst(span.upperBound).first
    let end = next?.range.lowerBound ?? sql.bytes.count
    let bytes = sql.bytes[sql.tokens[span.lowerBound].range.lowerBound..<end]
    let spaces = bytes.reversed().prefix { $0 == 32 || (9...13).contains($0) }.count
    return String(decoding: bytes.dropLast(spaces), as: UTF8.self)
  }

  private func hasAlias(in sql: SQLText) -> Bool {
    let last = span.upperBound - 1
    guard span.count > 1, sql.name(at: last) != nil,
      !sql.is(last, anyOf: "null", "isnull", "notnull")
    else { return false }
    if sql.is(last, "end") {
      let words = sql.topLevel(span)
      return words.count { sql.is($0, "end") } > words.count { sql.is($0, "case") }
    }
    if sql.tokens[last - 1].kind == .symbol { return sql.is(last - 1, ")") }
    return sql.is(last - 2, ".") || !Self.operators.contains { sql.is(last - 1, $0) }
  }

  /// In a subquery, a view or a new table, a collation leaves that so.
  private func isNamedAfterAColumn(in sql: SQLText) -> Bool {
    let seesThrough = isNested || sql.is(0, "create")
    var inner = span
    while inner.count > 2 {
      let first = inner.lowerBound
      if sql.is(first, "("), sql.endOfGroup(at: first) == inner.upperBound {
        inner = inner.dropFirst().dropLast()
      } else if seesThrough, sql.is(inner.upperBound - 2, "collate") {
        inner = inner.dropLast(2)
      } else {
        break
      }
    }
    return inner.enumerated().allSatisfy { position, index in
      position % 2 == 1 ? sql.is(index, ".") : sql.name(at: index) != nil || sql.is(index, "*")
    }
  }
}
