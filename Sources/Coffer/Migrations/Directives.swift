/// The `-- coffer:` comments above one statement.
struct Directives: Sendable {
  private static let names: [String] = ["class", "protection"]

  private(set) var classification: Classification?
  private(set) var protection: ProtectionClass?
  /// The line of the first one; nil if there is none.
  private(set) var line: Int?

  /// `previousLine` is where the statement before this one ended.
  init(of part: SQLScript.Part, file: String, previousLine: Int) throws {
    for comment in part.commentsAbove + part.commentsInside {
      try locating("\(file):\(comment.line)") {
        guard let words = try Self.words(of: comment.text) else { return }
        guard part.commentsAbove.contains(comment), comment.line > previousLine else {
          throw Self.misplaced
        }
        line = line ?? comment.line
        try read(words[0], arguments: Array(words.dropFirst()))
      }
    }
    let head = SchemaStatement(part.sql)
    if let line, !(head?.verb == .create && head?.type == .table && head?.isTemporary == false) {
      throw Self.misplaced.at("\(file):\(line)")
    }
  }

  private static let misplaced: CofferError = CofferError(
    .invalidInput, "This directive is not above a CREATE TABLE.",
    hint: "Give it a line of its own, directly above one. An index or trigger follows its table.")

  private mutating func read(_ name: String, arguments: [String]) throws {
    switch name.folded {
    case "class": classification = try Self.choice(name, arguments, earlier: classification)
    case "protection": protection = try Self.choice(name, arguments, earlier: protection)
    default:
      throw CofferError(
        .invalidInput, "There is no directive coffer:\(name).",
        hint: name.suggestion(from: Self.names))
    }
  }

  private static func choice<T: RawRepresentable<String> & CaseIterable>(
    _ name: String, _ arguments: [String], earlier: T?
  ) throws -> T {
    guard earlier == nil else { throw CofferError(.invalidInput, "coffer:\(name) is repeated.") }
    let text = arguments.joined(separator: " ")
    guard let value = T(rawValue: text.folded) else {
      throw CofferError(
        .invalidInput, text.isEmpty ? "coffer:\(name) needs a value." : "\(text) is not a \(name).",
        hint: text.suggestion(from: T.allCases.map(\.rawValue)))
    }
    return value
  }

  /// The name and arguments of a directive; nil for an ordinary comment. What is nearly a
  /// directive is an error, since passing over it could leave a table with weaker protection.
  private static func words(of comment: String) throws -> [String]? {
    let body = comment.drop { "-/*".contains($0) }.trimmed
    let prefix = body.prefix(while: \.isLetter)
    let rest = body.dropFirst(prefix.count).trimmed
    let words = rest.drop { ":-_.".contains($0) }.split(whereSeparator: \.isWhitespace)
      .map(String.init).prefix { $0 != "--" }
    let isKnown = words.first.map { names.contains($0.folded) } ?? false
    if prefix.folded == "coffer", rest.hasPrefix(":"), comment.hasPrefix("--"), !words.isEmpty {
      // "Coffer: a note" is prose.
      let isProse = rest.dropFirst().first == " " && words[0].closest(in: names) == nil
      return isProse ? nil : Array(words)
    }
    guard isKnown, prefix.closest(in: ["coffer"]) != nil else { return nil }
    throw CofferError(
      .invalidInput, "This comment is nearly a directive.",
      hint: "Write it as: -- coffer:\(words.joined(separator: " ").prefix { $0 != "*" }.trimmed)")
  }
}
