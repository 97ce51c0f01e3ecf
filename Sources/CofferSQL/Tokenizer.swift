/// One lexical unit of SQL.
package struct Token: Sendable, Equatable {
  package enum Kind: Sendable {
    /// A keyword or a bare name.
    case word
    /// A name in double quotes, backticks or brackets.
    case quotedName
    case string
    case number
    case blob
    case variable
    /// One byte of punctuation.
    case symbol
    case comment
    /// A quote or a block comment that the text ends inside.
    case unterminated
  }

  package let kind: Kind
  package let range: Range<Int>
}

/// Splits SQL into tokens by SQLite's rules. It accepts any bytes; judging them is SQLite's job.
package struct Tokenizer: Sequence, IteratorProtocol {
  private let bytes: [UInt8]
  private var position: Int = 0

  package init(_ bytes: [UInt8]) { self.bytes = bytes }

  package mutating func next() -> Token? {
    skipSpace()
    guard let first = peek() else { return nil }
    let start = position
    position += 1
    let kind = scan(after: Unicode.Scalar(first))
    return Token(kind: kind, range: start..<position)
  }

  private mutating func scan(after first: Unicode.Scalar) -> Token.Kind {
    let next = peek().map(Unicode.Scalar.init)
    switch first {
    case "-" where next == "-":
      skip { $0 != 10 }
      return .comment
    case "/" where next == "*":
      return scanBlockComment()
    case "'":
      return scanQuoted(until: "'") ? .string : .unterminated
    case "\"", "`":
      return scanQuoted(until: first) ? .quotedName : .unterminated
    case "[":
      return scanQuoted(until: "]") ? .quotedName : .unterminated
    case "x" where next == "'", "X" where next == "'":
      position += 1
      return scanQuoted(until: "'") ? .blob : .unterminated
    case "0"..."9",
      "." where peek().map(Self.isDigit) == true:
      scanNumber()
      return .number
    case "?":
      skip(while: Self.isDigit)
      return .variable
    case ":", "@", "$":
      skip(while: Self.isNamePart)
      return .variable
    case _ where Self.isNamePart(UInt8(truncatingIfNeeded: first.value)):
      skip(while: Self.isNamePart)
      return .word
    default:
      return .symbol
    }
  }

  private mutating func skipSpace() {
    while true {
      skip { $0 == 32 || (9...13).contains($0) }
      guard peek() == 0xEF, peek(1) == 0xBB, peek(2) == 0xBF else { return }
      position += 3
    }
  }

  private mutating func scanBlockComment() -> Token.Kind {
    position += 1
    while position < bytes.count {
      if peek() == UInt8(ascii: "*"), peek(1) == UInt8(ascii: "/") {
        position += 2
        return .comment
      }
      position += 1
    }
    return .unterminated
  }

  private mutating func scanQuoted(until quote: Unicode.Scalar) -> Bool {
    let end = UInt8(ascii: quote)
    while true {
      skip { $0 != end }
      guard position < bytes.count else { return false }
      position += 1
      guard quote != "]", peek() == end else { return true }
      position += 1
    }
  }

  private mutating func scanNumber() {
    skip { Self.isNamePart($0) || $0 == UInt8(ascii: ".") }
    let hasExponent = bytes[position - 1] | 32 == UInt8(ascii: "e")
    if hasExponent, peek() == UInt8(ascii: "+") || peek() == UInt8(ascii: "-"),
      peek(1).map(Self.isDigit) == true
    {
      position += 1
      skip(while: Self.isDigit)
    }
  }

  private func peek(_ offset: Int = 0) -> UInt8? {
    position + offset < bytes.count ? bytes[position + offset] : nil
  }

  private mutating func skip(while matches: (UInt8) -> Bool) {
    while position < bytes.count, matches(bytes[position]) { position += 1 }
  }

  private static func isDigit(_ byte: UInt8) -> Bool { (48...57).contains(byte) }

  private static func isNamePart(_ byte: UInt8) -> Bool {
    byte >= 0x80 || isDigit(byte) || (97...122).contains(byte | 32) || byte == 95 || byte == 36
  }
}
