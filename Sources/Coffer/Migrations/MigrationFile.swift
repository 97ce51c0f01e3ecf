/// One migration, parsed.
struct MigrationFile: Sendable {
  struct Step: Sendable {
    /// Empty for directives that end the file.
    let sql: SQLText
    let line: Int
    let directives: Directives
  }

  static let sizeLimit: Int = 256 << 20

  let version: MigrationVersion
  let name: String
  /// For messages.
  let path: String
  /// The same however an editor saved the file.
  let checksum: String
  let steps: [Step]

  init(
    version: MigrationVersion, name: String, path: String, contents: [UInt8], kinds: [Finding.Kind]
  ) throws {
    (self.version, self.name, self.path) = (version, name, path)
    let text = try locating(path) { try Self.normalized(contents) }
    checksum = Sodium.digest(Array(text.trimmed.utf8)).hex

    var steps: [Step] = []
    var previousLine = 0
    for part in SQLScript(try Self.upSection(of: Array(text.utf8), path: path)).parts {
      let directives = try Directives(
        of: part, file: path, previousLine: previousLine, kinds: kinds)
      previousLine = part.line + part.sql.bytes.count { $0 == 10 }
      steps.append(Step(sql: part.sql, line: part.line, directives: directives))
    }
    self.steps = steps
  }

  /// UTF-8, with `\n` for each line end.
  private static func normalized(_ contents: [UInt8]) throws -> String {
    var bytes: [UInt8] = []
    var followsReturn = false
    let isValid = TextEncoding.decode(contents) { byte in
      if !(followsReturn && byte == 10) { bytes.append(byte == 13 ? 10 : byte) }
      followsReturn = byte == 13
    }
    guard isValid, !bytes.contains(0) else {
      let line = 1 + bytes.prefix { $0 != 0 }.count { $0 == 10 }
      throw CofferError(
        .invalidInput, "Line \(line) is not Unicode text.", hint: "Save it as UTF-8.")
    }
    // DOS tools end a file with Ctrl-Z.
    return String(decoding: bytes.last == 26 ? bytes.dropLast() : bytes, as: UTF8.self)
  }

  /// Everything before `-- migrate:down`.
  private static func upSection(of bytes: [UInt8], path: String) throws -> String {
    var hasStatements = false
    var end: Int?
    for token in Tokenizer(bytes) {
      func failure(_ message: String, hint: String? = nil) -> CofferError {
        let line = 1 + bytes[..<token.range.lowerBound].count { $0 == 10 }
        return CofferError(.invalidInput, message, hint: hint).at("\(path):\(line)")
      }
      if token.kind == .unterminated, end == nil {
        throw failure("A quote or comment that opens here is never closed.")
      }
      guard token.kind == .comment else {
        hasStatements = true
        continue
      }
      switch Marker(String(decoding: bytes[token.range], as: UTF8.self)) {
      case .up where hasStatements || end != nil:
        throw failure("-- migrate:up must come before every statement.")
      case .down:
        end = end ?? token.range.lowerBound
      case .misspelt:
        throw failure("This is nearly a marker.", hint: "Write -- migrate:up or -- migrate:down.")
      case .up, nil:
        break
      }
    }
    return String(decoding: bytes[..<(end ?? bytes.count)], as: UTF8.self)
  }

  /// A misspelt `down` would run the statements that undo the migration.
  private enum Marker {
    case up, down, misspelt

    init?(_ comment: String) {
      let words = comment.folded.drop { "-/*".contains($0) }
        .split { $0.isWhitespace || ":*/".contains($0) }
      guard words.count >= 2, words[0].closest(in: ["migrate"]) != nil else { return nil }
      let isBare = words.count == 2 || words[2] == "transaction"
      if words[0] == "migrate", words[1] == "up" || words[1] == "down",
        isBare || comment.folded.utf8.firstRange(of: "migrate:\(words[1])".utf8) != nil
      {
        self = words[1] == "up" ? .up : .down
      } else if isBare, words[1] == "up" || words[1].closest(in: ["down"]) != nil {
        self = .misspelt
      } else {
        return nil
      }
    }
  }
}

/// The number in front of a migration's name, of any length.
struct MigrationVersion: Sendable, Hashable, Comparable, CustomStringConvertible {
  /// Without leading zeros.
  let description: String

  init?(_ digits: some StringProtocol) {
    guard !digits.isEmpty, digits.utf8.allSatisfy({ (48...57).contains($0) }) else { return nil }
    description = String(digits.dropLast().drop { $0 == "0" }) + digits.suffix(1)
  }

  static func < (lhs: Self, rhs: Self) -> Bool {
    (lhs.description.count, lhs.description) < (rhs.description.count, rhs.description)
  }
}
