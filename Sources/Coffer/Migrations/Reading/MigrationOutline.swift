/// Where each comment of a migration's file stands among its statements.
struct MigrationOutline {
  struct Comment {
    /// With its delimiters.
    let text: String
    let range: Range<Int>
    let line: Int
    /// How many statements begin before it.
    let position: Int
    /// Whether a statement has begun, and not had its semicolon.
    let isInsideStatement: Bool
    /// Whether nothing but white space is before it on its line.
    let startsLine: Bool
  }

  let bytes: [UInt8]
  let comments: [Comment]
  let statements: [SQLText]
  /// Where a quote or a comment opens that is never closed.
  let unterminated: Int?
  /// The offset of the last comment that may be a directive.
  private let lastDirective: Int

  init(_ text: String) {
    let bytes = Array(text.utf8)
    let parts = SQLScript(text).parts
    let places = parts.enumerated().flatMap { index, part in
      part.commentsAbove.map { (comment: $0, position: index, isInside: false) }
        + part.commentsInside.map { (comment: $0, position: index + 1, isInside: true) }
    }
    let tokens = Tokenizer(bytes).filter { $0.kind == .comment || $0.kind == .unterminated }
    comments = zip(tokens.filter { $0.kind == .comment }, places).map { token, place in
      let before = bytes[..<token.range.lowerBound].last { $0 != 32 && $0 != 9 }
      return Comment(
        text: place.comment.text, range: token.range, line: place.comment.line,
        position: place.position, isInsideStatement: place.isInside, startsLine: before ?? 10 == 10)
    }
    self.bytes = bytes
    statements = parts.map(\.sql).filter { !$0.tokens.isEmpty }
    unterminated = tokens.last { $0.kind == .unterminated }?.range.lowerBound
    lastDirective = comments.last { $0.text.folded.contains("coffer:") }?.range.lowerBound ?? -1
  }

  func line(at offset: Int) -> Int { 1 + bytes[..<offset].count { $0 == 10 } }

  func text(_ range: Range<Int>) -> String { String(decoding: bytes[range], as: UTF8.self) }

  /// Whether a statement or a directive comes after it.
  func hasWork(below comment: Comment) -> Bool {
    comment.position < statements.count || lastDirective > comment.range.lowerBound
  }

  /// Whether the statement that it is in goes on after it. The last statement of a part often has
  /// no semicolon, so being inside one does not say.
  func isEnclosed(_ comment: Comment) -> Bool {
    guard comment.isInsideStatement else { return false }
    let rest = Array(bytes[comment.range.upperBound...])
    guard let next = Tokenizer(rest).first(where: { $0.kind != .comment }) else { return false }
    let word = SQLText(bytes: Array(rest[next.range]))
    return !(word.startsStatement || word.is(0, ";"))
      || !SQLScript(text(0..<comment.range.lowerBound) + ";").isComplete
  }
}

extension SQLText {
  /// Whether its first word is one that a statement can begin with.
  var startsStatement: Bool {
    self.is(
      0, anyOf: "create", "drop", "alter", "insert", "replace", "update", "delete", "select",
      "with",
      "pragma", "begin", "commit", "end", "savepoint", "release", "rollback", "analyze", "reindex",
      "vacuum")
  }
}
