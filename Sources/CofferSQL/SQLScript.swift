/// Text cut into statements. A semicolon in a string, a comment or a trigger's body cuts nothing.
package struct SQLScript: Sendable {
  package struct Comment: Sendable, Equatable {
    /// With its delimiters.
    package let text: String
    package let line: Int
  }

  package struct Part: Sendable {
    /// Without the semicolon. Empty in a last part that is only comments.
    package let sql: SQLText
    package let line: Int
    /// The comments between the previous statement and this one.
    package let commentsAbove: [Comment]
    package let commentsInside: [Comment]
  }

  package private(set) var parts: [Part] = []
  /// Whether the text ends between statements, so that more of it is not needed.
  package private(set) var isComplete: Bool = true

  package var statements: [Part] { parts.filter { !$0.sql.tokens.isEmpty } }

  package init(_ text: String, firstLine: Int = 1) {
    let bytes = Array(text.utf8)
    var line = firstLine
    var counted = 0
    var above: [Comment] = []
    var inside: [Comment] = []
    var statement: (range: Range<Int>, line: Int)?
    var progress = Progress.start

    func finish() {
      parts.append(
        Part(
          sql: SQLText(bytes: Array(bytes[statement?.range ?? 0..<0])),
          line: statement?.line ?? line, commentsAbove: above, commentsInside: inside))
      above = []
      inside = []
      statement = nil
      progress = .start
    }

    for token in Tokenizer(bytes) {
      line += bytes[counted..<token.range.lowerBound].count { $0 == 10 }
      counted = token.range.lowerBound
      let raw = bytes[token.range]
      let isOpenComment = token.kind == .unterminated && raw.first == UInt8(ascii: "/")
      if token.kind == .comment || isOpenComment {
        let comment = Comment(text: String(decoding: raw, as: UTF8.self), line: line)
        if statement == nil { above.append(comment) } else { inside.append(comment) }
        if isOpenComment { isComplete = false }
        continue
      }
      let isSemicolon = token.kind == .symbol && raw.first == UInt8(ascii: ";")
      if isSemicolon && progress.endsAtSemicolon {
        if statement != nil { finish() }
        continue
      }
      progress = progress.after(token.kind == .word ? raw : [], isSemicolon: isSemicolon)
      let start = statement?.range.lowerBound ?? token.range.lowerBound
      statement = (start..<token.range.upperBound, statement?.line ?? line)
    }
    if statement != nil { isComplete = false }
    if statement != nil || !above.isEmpty { finish() }
  }

  /// A trigger ends at the first `END` that directly follows a semicolon.
  private enum Progress {
    case start, create, ordinary, trigger, triggerSemicolon, triggerEnd

    var endsAtSemicolon: Bool { self != .trigger && self != .triggerSemicolon }

    func after(_ word: ArraySlice<UInt8>, isSemicolon: Bool) -> Progress {
      func isWord(_ keywords: String...) -> Bool {
        keywords.contains { word.lazy.map { $0 | 32 }.elementsEqual($0.utf8) }
      }
      return switch self {
      case .ordinary: .ordinary
      case .start where isWord("explain", "query", "plan"): .start
      case .start: isWord("create") ? .create : .ordinary
      case .create where isWord("temp", "temporary"): .create
      case .create: isWord("trigger") ? .trigger : .ordinary
      case .triggerSemicolon where isWord("end"): .triggerEnd
      case .trigger, .triggerSemicolon, .triggerEnd: isSemicolon ? .triggerSemicolon : .trigger
      }
    }
  }
}
