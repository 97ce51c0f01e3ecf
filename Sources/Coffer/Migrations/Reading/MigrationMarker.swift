/// What one comment says about the start of an up or a down part.
struct MigrationMarker {
  enum Direction {
    case up, down
  }

  /// How sure it is that a marker was meant, from least to most.
  enum Strength: Comparable {
    /// A sentence that speaks of undoing: `-- In case we must roll back`.
    case mention
    /// A title with more after it: `-- Down: drop the table`.
    case heading
    /// A title alone, which no tool knows: `-- ROLLBACK SCRIPT`.
    case title
    /// `-- Down` or `-- Up`, as node-sqlite has them.
    case word
    /// Of MyBatis, dbdeploy, Play, tern or node-pg-migrate.
    case tool
    /// Coffer's own, which are those of dbmate, goose and sql-migrate.
    case own
  }

  let direction: Direction
  let strength: Strength

  private static let downWords: Set<String> = [
    "down", "downs", "downward", "downwards", "downgrade", "undo", "rollback", "rollbacks",
    "revert",
    "reverse", "reversal", "backward", "backwards", "backout", "teardown", "unapply", "donw",
    "dwon",
    "rolback",
  ]
  private static let upWords: Set<String> = ["up", "ups", "upgrade", "forward"]
  private static let denials: Set<Substring> = ["no", "not", "cannot", "without"]
  private static let excuses: Set<String> = [
    "none", "impossible", "irreversible", "not possible", "not needed", "not supported",
  ]
  /// What a title may call the part.
  private static let nouns: Set<String> = [
    "migration", "migrations", "migrate", "script", "scripts", "sql", "section", "part", "block",
    "statement", "statements", "steps", "commands", "queries", "change", "changes", "above",
    "below",
  ]
  private static let wordsBefore: Set<String> = nouns.union([
    "begin", "start", "of", "the", "to", "for", "on", "db", "goose", "dbmate", "manual", "optional",
    "in", "name", "direction",
  ])
  private static let wordsAfter: Set<String> = nouns.union([
    "begin", "begins", "start", "starts", "here", "the", "this", "it", "everything", "only", "run",
    "step", "code", "query", "if", "needed", "goes", "follows", "instructions", "procedure",
  ])

  /// Coffer's own marker, in any spelling that it takes. `comment` has its delimiters.
  static func runInternal(_ comment: String) -> MigrationMarker? {
    guard let marker = OwnMarker(comment), marker.isSpeltRight else { return nil }
    return MigrationMarker(direction: marker.direction, strength: .own)
  }

  /// Whether it is nearly Coffer's own. A misspelt `down` would run the statements that undo the migration.
  static func isMisspelt(_ comment: String) -> Bool { OwnMarker(comment)?.isSpeltRight == false }

  /// Whether it begins as Coffer's own does, and goes on as prose: `-- migrate: down payments`.
  static func isOwnOnlyAtFirst(_ comment: String) -> Bool { OwnMarker(comment)?.isProse == true }

  /// Any other tool's marker, or a person's, in one line of a comment.
  static func other(_ line: String) -> MigrationMarker? {
    let text = spacingCamelCase(line).folded.replacing("roll back", with: "rollback").replacing(
      "roll-back", with: "rollback"
    )
    .replacing("tear down", with: "teardown").replacing("down grade", with: "downgrade")
    let words = text.split { !$0.isLetter }
    if let direction = direction(ofTool: text, words: words.map(String.init)) {
      return MigrationMarker(direction: direction, strength: .tool)
    }
    guard let at = words.firstIndex(where: { downWords.contains(String($0)) }) else {
      let rest = words.map(String.init).filter {
        !wordsBefore.contains($0) && !wordsAfter.contains($0)
      }
      guard rest.count == 1, upWords.contains(rest[0]) else { return nil }
      return MigrationMarker(direction: .up, strength: .title)
    }
    return strength(ofDownWordAt: at, among: words, in: text).map {
      MigrationMarker(direction: .down, strength: $0)
    }
  }

  private static func spacingCamelCase(_ line: String) -> String {
    String(zip(" " + line, line).flatMap { $0.isLowercase && $1.isUppercase ? [" ", $1] : [$1] })
  }

  private static func direction(ofTool text: String, words: [String]) -> Direction? {
    let isUndo = words.first == "undo" && text.contains("@undo")
    if isUndo || text.contains("!downs")
      || words.starts(with: ["create", "above", "drop", "below"])
    {
      return .down
    }
    if text.contains("!ups") { return .up }
    return words == ["down", "migration"] ? .down : words == ["up", "migration"] ? .up : nil
  }

  private static func strength(ofDownWordAt at: Int, among words: [Substring], in text: String)
    -> Strength?
  {
    let word = words[at]
    let following = words[(at + 1)...].map(String.init)
    // As in "no rollback" and "Undo: none".
    if at > 0 && denials.contains(words[at - 1])
      || excuses.contains(following.joined(separator: " "))
    {
      return nil
    }
    let title = following.prefix(while: wordsAfter.contains)
    let hasNoun = title.contains(where: nouns.contains)
    // As in `+tool Down` and `tool:down`.
    let isAnnotation =
      at == 1
      && (text[..<words[0].startIndex].last.map("+@!".contains) == true
        || text[words[0].endIndex..<word.startIndex] == ":")
    let isTitle = words[..<at].allSatisfy {
      wordsBefore.contains(String($0)) || $0.contains("migrat")
    }
    guard isAnnotation || isTitle else {
      // "Down" has too many other meanings.
      return word != "down" || hasNoun || following.isEmpty ? .mention : nil
    }
    let rest = text[words[at + title.count].endIndex...]
    guard let next = following.dropFirst(title.count).first else {
      // A transaction's end that was commented out.
      if words == ["rollback"], rest.contains(";") { return nil }
      return words == ["down"] && !text.contains(where: { $0.isNumber || $0 == "." })
        ? .word : .title
    }
    // A note of the one statement that would undo another.
    if rest.trimmed.hasSuffix(";") { return nil }
    let gap = rest.prefix { !$0.isLetter }
    let isJoined = gap.allSatisfy(\.isWhitespace) || gap == "-" || gap == "_"
    if hasNoun || !isJoined || ["for", "drop", "drops"].contains(next)
      || words[..<at].contains("section")
    {
      return .heading
    }
    return word == "down" ? nil : .mention
  }
}

/// A comment that is `migrate:down`, `+goose Down`, `+migrate Down` or their `up`, or nearly so.
///
/// Release 1.0 cut files at exactly those that are spelt right, prose too, and their rollback depends on that.
private struct OwnMarker {
  let direction: MigrationMarker.Direction
  let isSpeltRight: Bool
  let isProse: Bool

  init?(_ comment: String) {
    let body = comment.folded.drop { "-/*".contains($0) }.trimmed
    let words = body.drop { $0 == "+" }.split { $0.isWhitespace || ":*/".contains($0) }
    guard words.count >= 2, let tool = words[0].closest(in: ["migrate", "goose"]) else {
      return nil
    }
    let isBare = words.count == 2 || ["transaction", "notransaction"].contains(words[2])
    direction = words[1] == "up" ? .up : .down
    isSpeltRight =
      words[0] == tool && (words[1] == "up" || words[1] == "down")
      && (isBare || body.hasPrefix("migrate:") || body.hasPrefix("+"))
    isProse = !isBare && body.hasPrefix("migrate: ") && words[2].first?.isLetter == true
    guard isSpeltRight || isBare && (words[1] == "up" || words[1].closest(in: ["down"]) != nil)
    else {
      return nil
    }
  }
}
