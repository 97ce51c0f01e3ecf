/// One valid JSON value as text, spelt as `JSON.text` spells it. As a tree it could take twelve times the memory.
package struct JSONText: Sendable {
  package let bytes: [UInt8]

  package init(_ json: JSON) { bytes = Array(json.text.utf8) }

  /// The arguments are those of `JSONScanner`.
  package init(parsing source: [UInt8], firstLine: Int = 1, isStored: Bool = false) throws {
    var scanner = JSONScanner(source, firstLine: firstLine, isStored: isStored)
    try self.init(from: &scanner)
    try scanner.requireEnd()
  }

  /// The scanner's next value.
  package init(from scanner: inout JSONScanner) throws {
    var bytes: [UInt8] = []
    try Self.copyValue(from: &scanner, to: &bytes)
    self.bytes = bytes
  }

  package var text: String { String(decoding: bytes, as: UTF8.self) }

  package var scanner: JSONScanner { JSONScanner(bytes, isStored: true) }

  /// The first member of this name, if it is an object's and is a string or a number.
  package func member(_ name: String) throws -> String? {
    var scanner = scanner
    guard case .object = try scanner.next() else { return nil }
    while let key = try scanner.nextKey() {
      guard key == name else {
        try scanner.skipValue()
        continue
      }
      switch try scanner.next() {
      case .text(let value), .number(let value): return value
      default: return nil
      }
    }
    return nil
  }

  private static func copyValue(from scanner: inout JSONScanner, to bytes: inout [UInt8]) throws {
    switch try scanner.next() {
    case .null: bytes += "null".utf8
    case .bool(let flag): bytes += String(flag).utf8
    case .number(let digits): bytes += digits.utf8
    case .text(let text): bytes += JSON.quoted(text).utf8
    case .array:
      bytes += "[".utf8
      let start = bytes.count
      while try scanner.hasItem() {
        if bytes.count > start { bytes.append(UInt8(ascii: ",")) }
        try copyValue(from: &scanner, to: &bytes)
      }
      bytes += "]".utf8
    case .object:
      bytes += "{".utf8
      let start = bytes.count
      while let key = try scanner.nextKey() {
        bytes += ((bytes.count > start ? "," : "") + JSON.quoted(key) + ":").utf8
        try copyValue(from: &scanner, to: &bytes)
      }
      bytes += "}".utf8
    }
  }
}
