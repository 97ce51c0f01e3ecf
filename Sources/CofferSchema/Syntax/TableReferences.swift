import CofferSQL

/// Where a statement names tables, by SQLite's grammar.
///
/// The same word elsewhere is a column, an alias or a string, and must never be taken for a table.
/// Any tokens are accepted; judging them is SQLite's job.
package struct TableReferences {
  package enum Event: String, CaseIterable {
    case insert, update, delete
  }

  enum Role: Equatable {
    /// In a `FROM` clause.
    case source
    /// After `IN`, where it can have no alias.
    case list
    /// What the statement writes, which is never a common table expression.
    case target(Event)
  }

  struct Reference {
    /// The tokens of the name, with its schema if it has one.
    let span: Range<Int>
    let schema: Name?
    let name: Name
    let alias: Name?
    let role: Role
    /// The token after its name, arguments and alias.
    let end: Int
    /// Whether a common table expression has this name here.
    let isShadowed: Bool

    /// What qualifies its columns.
    var exposedName: Name { alias ?? name }

    /// Whether SQLite would look for it among the tables and views of a lone database file.
    var isInMain: Bool { schema.map { $0 == "main" } ?? !isShadowed }
  }

  /// One item of a `SELECT` or `RETURNING` list.
  struct ResultColumn {
    let span: Range<Int>
    let isNested: Bool
  }

  /// The statement itself, or the inside of one pair of parentheses.
  private struct Scope {
    var commonTables: Set<Name> = []
    var isInFromClause: Bool = false
    /// Set if a table stands at the next token.
    var expected: Role?
    /// Set inside a list of result columns.
    var columnStart: Int?
  }

  private static let clauses: [String] = [
    "where", "group", "having", "order", "limit", "union", "except", "intersect", "returning",
    "set", "select", "values", "from",
  ]
  private static let joinWords: [String] = [
    "on", "using", "join", "natural", "left", "right", "full", "inner", "outer", "cross", "indexed",
    "not",
  ]

  private let sql: SQLText
  private var scope: Scope = Scope()
  private var outerScopes: [Scope] = []
  private(set) var references: [Reference] = []
  /// The aliases of subqueries and of joins in parentheses.
  private(set) var subqueryAliases: Set<Name> = []
  private(set) var resultColumns: [ResultColumn] = []

  /// Of a change of schema, only the query or the trigger's condition and body are read.
  init(_ sql: SQLText) {
    self.sql = sql
    var index = SchemaStatement(sql)?.bodyStart ?? 0
    while index < sql.tokens.count { index = read(at: index) }
    endClause(at: sql.tokens.count)
  }

  /// Returns the next token to read.
  private mutating func read(at index: Int) -> Int {
    let expected = scope.expected.take()
    if sql.is(index, "(") {
      open(at: index, isTable: expected == .source)
    } else if let expected, let name = sql.name(at: index) {
      return addReference(at: index, startingWith: name, role: expected)
    } else if sql.tokens[index].kind == .word {
      return readWord(at: index)
    } else if sql.is(index, ",") {
      if scope.isInFromClause { scope.expected = .source }
      if endColumn(at: index) { scope.columnStart = index + 1 }
    } else if sql.is(index, anyOf: ")", ";") {
      endClause(at: index)
      scope = outerScopes.popLast() ?? Scope()
    }
    return index + 1
  }

  private mutating func open(at index: Int, isTable: Bool) {
    outerScopes.append(scope)
    scope = Scope(commonTables: scope.commonTables)
    guard isTable else { return }
    if let alias = alias(at: sql.endOfGroup(at: index), needsAs: false) {
      subqueryAliases.insert(alias.name)
    }
    guard !sql.is(index + 1, anyOf: "select", "values", "with") else { return }
    scope.isInFromClause = true
    scope.expected = .source
  }

  private mutating func readWord(at index: Int) -> Int {
    if sql.has(at: index - 1, "distinct", "from") { return index + 1 }
    if startsClause(at: index) || sql.has(at: index, "on", "conflict") && !scope.isInFromClause {
      endClause(at: index)
    }
    if sql.has(at: index - 1, "delete", "from") {
      scope.expected = .target(.delete)
    } else if sql.is(index, anyOf: "from", "join") {
      scope.isInFromClause = true
      scope.expected = .source
    } else if sql.is(index, "in") {
      scope.expected = .list
    } else if sql.is(index, "into") {
      scope.expected = .target(.insert)
    } else if sql.is(index, "update"), !sql.is(index - 1, "do") {
      scope.expected = .target(.update)
      return index + (sql.is(index + 1, "or") ? 3 : 1)
    } else if sql.is(index, anyOf: "select", "returning") {
      scope.columnStart = index + (sql.is(index + 1, anyOf: "distinct", "all") ? 2 : 1)
    } else if sql.is(index, "with") {
      addCommonTables(after: index)
    }
    return index + 1
  }

  /// Every name of a `WITH` clause is in scope in all of its queries, the earlier ones too.
  private mutating func addCommonTables(after with: Int) {
    var index = with + (sql.is(with + 1, "recursive") ? 2 : 1)
    while let name = sql.name(at: index) {
      index = sql.is(index + 1, "(") ? sql.endOfGroup(at: index + 1) : index + 1
      guard sql.is(index, "as") else { return }
      repeat { index += 1 } while sql.is(index, anyOf: "not", "materialized")
      guard sql.is(index, "(") else { return }
      scope.commonTables.insert(name)
      index = sql.endOfGroup(at: index)
      guard sql.is(index, ",") else { return }
      index += 1
    }
  }

  private mutating func addReference(at index: Int, startingWith first: Name, role: Role) -> Int {
    let second = sql.is(index + 1, ".") ? sql.name(at: index + 2) : nil
    let span = index..<index + (second == nil ? 1 : 3)
    let name = second ?? first
    let isRead = role == .source || role == .list
    let hasArguments = isRead && sql.is(span.upperBound, "(")
    let end = hasArguments ? sql.endOfGroup(at: span.upperBound) : span.upperBound
    let alias = role == .list ? nil : alias(at: end, needsAs: !isRead)
    references.append(
      Reference(
        span: span, schema: second == nil ? nil : first, name: name, alias: alias?.name, role: role,
        end: alias?.end ?? end, isShadowed: isRead && scope.commonTables.contains(name)))
    return span.upperBound
  }

  private func alias(at index: Int, needsAs: Bool) -> (name: Name, end: Int)? {
    if sql.is(index, "as") { return sql.name(at: index + 1).map { ($0, index + 2) } }
    guard !needsAs, !startsClause(at: index),
      !Self.joinWords.contains(where: { sql.is(index, $0) })
    else { return nil }
    return sql.name(at: index).map { ($0, index + 1) }
  }

  /// `WINDOW` is the only one of these words that can be a name too.
  private func startsClause(at index: Int) -> Bool {
    Self.clauses.contains { sql.is(index, $0) }
      || sql.is(index, "window") && sql.has(at: index + 2, "as", "(")
  }

  private mutating func endClause(at index: Int) {
    _ = endColumn(at: index)
    scope.isInFromClause = false
  }

  /// False if no result column was open.
  private mutating func endColumn(at index: Int) -> Bool {
    guard let start = scope.columnStart.take() else { return false }
    if start < index {
      resultColumns.append(ResultColumn(span: start..<index, isNested: !outerScopes.isEmpty))
    }
    return true
  }
}
