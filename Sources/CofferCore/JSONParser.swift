extension JSON {
  /// Parses one value. An error gives the line, counted from `firstLine`, and never the text.
  package init(parsing bytes: [UInt8], firstLine: Int = 1) throws {
    try self.init(JSONParser(bytes: bytes, firstLine: firstLine, levelLimit: Self.levelLimit))
  }

  /// Parses what a vault holds, or may. Release 1.0 took and inspected one level more than the limit.
  package init(stored bytes: [UInt8]) throws {
    try self.init(JSONParser(bytes: bytes, firstLine: 1, levelLimit: Self.levelLimit + 1))
  }

  /// How many arrays and objects may be inside one another.
  private static let levelLimit: Int = 200

  private init(_ parser: consuming JSONParser) throws {
    self = try parser.value(depth: 0)
    parser.skipSpace()
    guard parser.position == parser.bytes.count else {
      throw parser.failure("more follows the value")
    }
  }
}

private struct JSONParser {
  let bytes: [UInt8]
  let firstLine: Int
  let levelLimit: Int
  var position: Int = 0

  /// `depth` counts the arrays and objects that the value is in.
  mutating func value(depth: Int) throws -> JSON {
    if depth == levelLimit, skip("{") || skip("[") {
      throw failure("it nests over \(levelLimit) levels deep")
    }
    if skip("{") {
      return .object(
        try items(until: "}") { parser in
          guard parser.skip("\"") else { throw parser.failure("a key in double quotes is missing") }
          let key = try parser.string()
          guard parser.skip(":") else { throw parser.failure("a colon is missing") }
          return (key, try parser.value(depth: depth + 1))
        })
    }
    if skip("[") { return .array(try items(until: "]") { try $0.value(depth: depth + 1) }) }
    if skip("\"") { return .text(try string()) }
    if skip("true") { return .bool(true) }
    if skip("false") { return .bool(false) }
    if skip("null") { return .null }
    return try number()
  }

  private mutating func items<T>(until end: String, _ item: (inout Self) throws -> T) throws -> [T]
  {
    var items: [T] = []
    while !skip(end) {
      guard items.isEmpty || skip(",") else { throw failure("a comma or \(end) is missing") }
      items.append(try item(&self))
    }
    return items
  }

  private mutating func number() throws -> JSON {
    let start = position
    _ = take("-")
    var isValid = take("0") || digits()
    if take(".") { isValid = digits() && isValid }
    if take("e") || take("E") {
      _ = take("+") || take("-")
      isValid = digits() && isValid
    }
    guard isValid else { throw failure("a value is missing or malformed") }
    return .number(String(decoding: bytes[start..<position], as: UTF8.self))
  }

  private mutating func string() throws -> String {
    var text: [UInt8] = []
    while position < bytes.count, bytes[position] >= 32 {
      let byte = bytes[position]
      position += 1
      if byte == UInt8(ascii: "\\") {
        text += try escape().utf8
      } else if byte != UInt8(ascii: "\"") {
        text.append(byte)
      } else if let string = String(validating: text, as: UTF8.self) {
        return string
      } else {
        throw failure("a string is not UTF-8")
      }
    }
    throw failure("a string is not closed, or holds a control character")
  }

  private mutating func escape() throws -> Unicode.Scalar {
    for (letter, scalar) in zip("\"\\/bfnrt", "\"\\/\u{8}\u{C}\n\r\t".unicodeScalars)
    where take(String(letter)) {
      return scalar
    }
    var code = take("u") ? codeUnit() : nil
    if let high = code.map(UInt16.init), UTF16.isLeadSurrogate(high), take("\\u"),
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

  mutating func skipSpace() {
    while position < bytes.count, [32, 9, 10, 13].contains(bytes[position]) { position += 1 }
  }

  private mutating func skip(_ word: String) -> Bool {
    skipSpace()
    return take(word)
  }

  private mutating func take(_ word: String) -> Bool {
    guard bytes[position...].starts(with: word.utf8) else { return false }
    position += word.utf8.count
    return true
  }

  func failure(_ problem: String) -> CofferError {
    let line = firstLine + bytes.prefix(position).count { $0 == 10 }
    return CofferError(.invalidInput, "Line \(line) is not valid JSON: \(problem).")
  }
}
