/// The text of a migration's file, cut at its markers.
struct MigrationText: Sendable {
  static let sizeLimit: Int = 64 << 20

  /// The same however an editor saved the file.
  let checksum: String
  let up: String
  /// What follows the down marker, and the marker's line.
  let down: (text: String, line: Int)?
  /// Whether its markers are goose's.
  let isGoose: Bool

  /// `isDown` for a file that is nothing but a down part.
  init(_ contents: [UInt8], path: String, isDown: Bool = false) throws {
    let text = try locating(path) { try Self.normalized(contents) }
    let bytes = Array(text.utf8)
    checksum = Sodium.digest(Array(text.trimmed.utf8)).hex
    var (hasStatements, isGoose) = (false, false)
    var end: Range<Int>?
    func line(at offset: Int) -> Int { 1 + bytes[..<offset].count { $0 == 10 } }
    for token in Tokenizer(bytes) {
      func failure(_ message: String, hint: String? = nil) -> CofferError {
        CofferError(.invalidInput, message, hint: hint).at(
          "\(path):\(line(at: token.range.lowerBound))")
      }
      if token.kind == .unterminated, end == nil {
        throw failure("A quote or comment that opens here is never closed.")
      }
      guard token.kind == .comment else {
        hasStatements = true
        continue
      }
      let comment = String(decoding: bytes[token.range], as: UTF8.self)
      switch Marker(comment) {
      case .up where hasStatements || end != nil || isDown:
        throw failure("The up marker must come before every statement, and before the down marker.")
      case .up: isGoose = comment.folded.contains("goose")
      case .down where !isDown: end = end ?? token.range
      case .misspelt:
        throw failure("This is nearly a marker.", hint: "Write -- migrate:up or -- migrate:down.")
      case .down, nil: break
      }
    }
    self.isGoose = isGoose
    up = String(decoding: bytes[..<(end?.lowerBound ?? bytes.count)], as: UTF8.self)
    down = end.map {
      (String(decoding: bytes[$0.upperBound...], as: UTF8.self), line(at: $0.upperBound))
    }
  }

  /// UTF-8, with `\n` for each line end.
  static func normalized(_ contents: [UInt8]) throws -> String {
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

  /// dbmate's, goose's or sql-migrate's. A misspelt `down` would run the statements that undo the migration.
  private enum Marker {
    case up, down, misspelt

    init?(_ comment: String) {
      let body = comment.folded.drop { "-/*".contains($0) }.trimmed
      let words = body.drop { $0 == "+" }.split { $0.isWhitespace || ":*/".contains($0) }
      guard words.count >= 2, let tool = words[0].closest(in: ["migrate", "goose"]) else {
        return nil
      }
      let isBare = words.count == 2 || ["transaction", "notransaction"].contains(words[2])
      if words[0] == tool, words[1] == "up" || words[1] == "down",
        isBare || body.hasPrefix("migrate:") || body.hasPrefix("+")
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
