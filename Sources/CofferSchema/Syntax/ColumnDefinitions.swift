import CofferCore
import CofferSQL

/// The columns of a `CREATE TABLE` statement, for questions that arise with no connection at hand.
struct ColumnDefinitions {
  private let sql: SQLText
  private let columns: [(name: Name, span: Range<Int>)]
  private let hasRowID: Bool

  /// Nil for a view or a virtual table.
  init?(_ definition: String) {
    let sql = SQLText(definition)
    guard let head = SchemaStatement(sql), head.type == .table, !head.isVirtual,
      case let opening = head.nameSpan.upperBound, sql.is(opening, "(")
    else { return nil }
    self.sql = sql
    columns = sql.items(inGroupAt: opening)
      .prefix {
        !sql.is($0.lowerBound, anyOf: "constraint", "primary", "unique", "check", "foreign")
      }
      .compactMap { span in sql.name(at: span.lowerBound).map { ($0, span) } }
    hasRowID = !sql.tokens.indices.dropFirst(sql.endOfGroup(at: opening)).contains {
      sql.is($0, "without")
    }
  }

  /// Whether `column`, if it is the whole primary key, is the rowid under another name.
  func canBeRowID(_ column: Name) -> Bool {
    guard hasRowID, let start = columns.first(where: { $0.name == column })?.span.lowerBound else {
      return false
    }
    return sql.name(at: start + 1) == "integer" && !sql.is(start + 2, "(")
  }

  /// The columns to read so that `INSERT INTO target SELECT * FROM this` fits. Nil unless both
  /// tables have generated columns, in the same places and with the same expressions.
  func namesToCopy(into target: ColumnDefinitions) -> [Name]? {
    let own = expressions
    guard own.contains(where: { $0 != nil }), own == target.expressions else { return nil }
    return zip(columns, own).filter { $1 == nil }.map(\.0.name)
  }

  /// For each generated column, its tokens, with positions in place of the names of columns.
  private var expressions: [[String]?] {
    columns.map { column in
      sql.topLevel(column.span).first { sql.has(at: $0, "as", "(") }.map { start in
        sql.tokens.indices[start..<sql.endOfGroup(at: start + 1)].map(comparable)
      }
    }
  }

  private func comparable(_ index: Int) -> String {
    let text = sql.text(index..<index + 1)
    guard sql.tokens[index].kind != .string, let name = sql.name(at: index) else { return text }
    if !sql.is(index + 1, "("), let position = columns.firstIndex(where: { $0.name == name }) {
      return "?\(position)"
    }
    return sql.tokens[index].kind == .word ? text.folded : text
  }
}
