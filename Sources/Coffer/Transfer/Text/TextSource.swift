/// Streams a text file as people save it: UTF-8 or UTF-16, with or without a byte order mark.
/// UTF-16 comes out as UTF-8, and other bytes as they are.
struct TextSource {
  private static let chunkLength: Int = 1 << 16

  /// Nil for a sample, which is all there is.
  private var file: File?
  private var legacyEncoding: TextFormat.Encoding?
  private var hasUTF8: Bool = false
  /// Whether anything was read as Windows-1252 by a guess.
  private(set) var hasGuessed: Bool = false
  private var encoding: TextEncoding = .utf8
  private var chunk: [UInt8] = []
  private var position: Int = 0
  /// The bytes of UTF-16 that did not make a whole character yet.
  private var carried: [UInt8] = []
  private var followsReturn: Bool = false
  /// The line of the next byte.
  private(set) var line: Int = 1

  /// `-` is standard input.
  init(_ path: String, encoding: TextFormat.Encoding? = nil) throws {
    file = path == "-" ? try File.standardInput() : try File(path, .read)
    legacyEncoding = encoding
    try start(with: read())
  }

  private mutating func start(with first: [UInt8]) throws {
    let (encoding, markLength) = TextEncoding.detect(first)
    self.encoding = encoding
    chunk = try decode(
      Array(first.dropFirst(markLength)), isLast: file == nil || first.count < Self.chunkLength)
  }

  /// A source of the next bytes that are already read, which leaves this one where it is.
  var sample: TextSource {
    var sample = self
    // It may end in the middle of a character.
    sample.file = nil
    sample.isLenient = true
    return sample
  }

  /// Whether each piece of text is decoded by itself, whatever the others were.
  var isLenient: Bool = false

  mutating func peek() throws -> UInt8? {
    if position == chunk.count, file != nil {
      let bytes = try read()
      chunk = try decode(bytes, isLast: bytes.count < Self.chunkLength)
      position = 0
    }
    return position < chunk.count ? chunk[position] : nil
  }

  mutating func next() throws -> UInt8? {
    guard let byte = try peek() else { return nil }
    position += 1
    if byte == 13 || byte == 10 && !followsReturn { line += 1 }
    followsReturn = byte == 13
    return byte
  }

  /// Moves the plain bytes that come next, and are already read: no quote, control character or `stop`.
  mutating func take(into bytes: inout [UInt8], upTo stop: UInt8) {
    chunk.withUnsafeBufferPointer { [start = position] chunk in
      var end = start
      while end < chunk.count, chunk[end] >= 32, chunk[end] != 34, chunk[end] != stop { end += 1 }
      bytes.append(contentsOf: UnsafeBufferPointer(rebasing: chunk[start..<end]))
      position = end
      followsReturn = followsReturn && end == start
    }
  }

  /// Text that is not UTF-8 was, nearly always, saved by a Windows program in Western Europe.
  mutating func string(_ bytes: [UInt8]) throws -> String {
    if bytes.allSatisfy({ $0 < 128 }) { return String(decoding: bytes, as: UTF8.self) }
    let text =
      legacyEncoding == .windows1252 && isEightBit ? nil : String(validating: bytes, as: UTF8.self)
    if text != nil { hasUTF8 = true } else if legacyEncoding == nil { hasGuessed = true }
    guard isLenient || !(hasUTF8 && hasGuessed) && (text != nil || legacyEncoding != .utf8) else {
      throw CofferError(
        .invalidInput,
        "Line \(line - (followsLineEnd ? 1 : 0)): part of the file is UTF-8, and part is not.",
        hint: "Save it as UTF-8. If all of it is Windows-1252, say so with --encoding.")
    }
    return text ?? Self.windows1252(bytes)
  }

  private var isEightBit: Bool { if case .utf8 = encoding { true } else { false } }

  private var followsLineEnd: Bool { position > 0 && [10, 13].contains(chunk[position - 1]) }

  private static func windows1252(_ bytes: [UInt8]) -> String {
    let upper = Array("€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8D}Ž\u{8F}\u{90}‘’“”•–—˜™š›œ\u{9D}žŸ".unicodeScalars)
    let scalars = bytes.map {
      (0x80..<0xA0).contains($0) ? upper[Int($0) - 0x80] : Unicode.Scalar($0)
    }
    return String(String.UnicodeScalarView(scalars))
  }

  private func read() throws -> [UInt8] {
    var bytes = [UInt8](repeating: 0, count: Self.chunkLength)
    let count = try bytes.withUnsafeMutableBytes { try file?.read(into: $0) ?? 0 }
    return Array(bytes[..<count])
  }

  private mutating func decode(_ fresh: [UInt8], isLast: Bool) throws -> [UInt8] {
    guard case .utf16(let bigEndian) = encoding else { return fresh }
    let bytes = carried + fresh
    let endsInHalfAPair =
      !isLast && (0xD8...0xDB).contains(bytes[bytes.count - (bigEndian ? 2 : 1)])
    carried = endsInHalfAPair ? bytes.suffix(2) : []
    var text: [UInt8] = []
    let mark: [UInt8] = bigEndian ? [0xFE, 0xFF] : [0xFF, 0xFE]
    guard TextEncoding.decode(mark + bytes.dropLast(carried.count), into: { text.append($0) })
    else {
      throw CofferError(
        .invalidInput, "Line \(line + text.count { $0 == 10 }) is not valid UTF-16.")
    }
    return text
  }
}
