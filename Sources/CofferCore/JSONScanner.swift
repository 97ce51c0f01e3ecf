/// Reads JSON a token at a time, in memory that does not grow with the text. A copy is a bookmark.
///
/// An error gives the line, counted from `firstLine`, and never the text.
package struct JSONScanner {
  package enum Token {
    case null
    case bool(Bool)
    /// As it was written.
    case number(String)
    case text(String)
    /// Its items follow, each after a `hasItem` that says so.
    case array
    /// Its values follow, each after its `nextKey`.
    case object
  }

  /// How many arrays and objects may be inside one another.
  private static let levelLimit: Int = 200

  private let bytes: [UInt8]
  private let firstLine: Int
  private let levelLimit: Int
  private var position: Int = 0
  private var depth: Int = 0
  /// Whether an array or an object has just begun.
  private var isAtStart: Bool = false

  /// `isStored` is for what a vault holds, or may. Release 1.0 took and inspected one level more than the limit.
  package init(_ bytes: [UInt8], firstLine: Int = 1, isStored: Bool = false) {
    self.bytes = bytes
    self.firstLine = firstLine
    levelLimit = Self.levelLimit + (isStored ? 1 : 0)
  }

  package mutating func next() throws -> Token {
    skipSpace()
    switch position < bytes.count ? Unicode.Scalar(bytes[position]) : " " {
    case "{": return try open(.object)
    case "[": return try open(.array)
    case "\"": return .text(try string())
    case "t" where take(word: "true"): return .bool(true)
    case "f" where take(word: "false"): return .bool(false)
    case "n" where take(word: "null"): return .null
    default: return .number(try number())
    }
  }

  package mutating func hasItem() throws -> Bool { try hasMore(before: "]") }

  /// Nil at the end of the object.
  package mutating func nextKey() throws -> String? {
    guard try hasMore(before: "}") else { return nil }
    skipSpace()
    guard isNext("\"") else { throw failure("a key in double quotes is missing") }
    let key = try string()
    skipSpace()
    guard take(":") else { throw failure("a colon is missing") }
    return key
  }

  /// Whether the next value is null or the empty string.
  package mutating func isAtEmptyValue() -> Bool {
    skipSpace()
    return isNext("n") || bytes[position...].starts(with: "\"\"".utf8)
  }

  package mutating func skipValue() throws {
    switch try next() {
    case .array: while try hasItem() { try skipValue() }
    case .object: while try nextKey() != nil { try skipValue() }
    case .null, .bool, .number, .text: break
    }
  }

  package mutating func requireEnd() throws {
    skipSpace()
    guard position == bytes.count else { throw failure("more follows the value") }
  }

  private mutating func open(_ container: Token) throws -> Token {
    guard depth < levelLimit else { throw failure("it nests over \(levelLimit) levels deep") }
    position += 1
    depth += 1
    isAtStart = true
    return container
  }

  private mutating func hasMore(before end: Unicode.Scalar) throws -> Bool {
    let isFirst = exchange(&isAtStart, with: false)
    skipSpace()
    if take(end) {
      depth -= 1
      return false
    }
    guard isFirst || take(",") else { throw failure("a comma or \(end) is missing") }
    return true
  }

  private mutating func number() throws -> String {
    let start = position
    _ = take("-")
    var isValid = take("0") || digits()
    if take(".") { isValid = digits() && isValid }
    if take("e") || take("E") {
      _ = take("+") || take("-")
      isValid = digits() && isValid
    }
    guard isValid else { throw failure("a value is missing or malformed") }
    return bytes.withUnsafeBufferPointer {
      String(decoding: UnsafeBufferPointer(rebasing: $0[start..<position]), as: UTF8.self)
    }
  }

  private mutating func string() throws -> String {
    var text: [UInt8] = []
    position += 1
    while true {
      let start = position
      while position < bytes.count, bytes[position] >= 32, !isNext("\""), !isNext("\\") {
        position += 1
      }
      text += bytes[start..<position]
      if take("\\") {
        text += try escape().utf8
        continue
      }
      guard take("\"") else {
        throw failure("a string is not closed, or holds a control character")
      }
      guard let string = String(validating: text, as: UTF8.self) else {
        throw failure("a string is not UTF-8")
      }
      return string
    }
  }

  private mutating func escape() throws -> Unicode.Scalar {
    for (letter, scalar) in zip("\"\\/bfnrt".unicodeScalars, "\"\\/\u{8}\u{C}\n\r\t".unicodeScalars)
    where take(letter) {
      return scalar
    }
    var code = take("u") ? codeUnit() : nil
    if let high = code.map(UInt16.init), UTF16.isLeadSurrogate(high), take(word: "\\u"),
      let low = codeUnit()
    {
      code = String(validating: [high, UInt16(low)], as: UTF16.self)?.unicodeScalars.first?.value
    }
    guard let scalar = code.flatMap(Unicode.Scalar.init) else {
      throw failure("an escape is wrong")
    }
    return scalar
  }

  private mutating func codeUnit() -> UInt32? {
    let digits = String(decoding: bytes[position...].prefix(4), as: UTF8.self)
    guard digits.count == 4, digits.allSatisfy(\.isHexDigit) else { return nil }
    position += 4
    return UInt32(digits, radix: 16)
  }

  private mutating func digits() -> Bool {
    let start = position
    while position < bytes.count, bytes[position] &- 48 < 10 { position += 1 }
    return position > start
  }

  private mutating func skipSpace() {
    while take(" ") || take("\n") || take("\t") || take("\r") {}
  }

  private func isNext(_ character: Unicode.Scalar) -> Bool {
    position < bytes.count && bytes[position] == character.value
  }

  private mutating func take(_ character: Unicode.Scalar) -> Bool {
    guard isNext(character) else { return false }
    position += 1
    return true
  }

  private mutating func take(word: String) -> Bool {
    guard bytes[position...].starts(with: word.utf8) else { return false }
    position += word.utf8.count
    return true
  }

  private func failure(_ problem: String) -> CofferError {
    let line = firstLine + bytes.prefix(position).count { $0 == 10 }
    return CofferError(.invalidInput, "Line \(line) is not valid JSON: \(problem).")
  }
}
