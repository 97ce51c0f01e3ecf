/// Streams a text file as people save it: UTF-8 or UTF-16, with or without a byte order mark.
/// UTF-16 comes out as UTF-8, and other bytes as they are.
struct TextSource {
  private static let chunkLength: Int = 1 << 16

  private let file: File
  private var encoding: TextEncoding = .utf8
  private var chunk: [UInt8] = []
  private var position: Int = 0
  /// The bytes of UTF-16 that did not make a whole character yet.
  private var carried: [UInt8] = []
  private var followsReturn: Bool = false
  /// The line of the next byte.
  private(set) var line: Int = 1

  init(_ path: String) throws {
    file = try File(path, .read)
    let first = try read()
    let (encoding, markLength) = TextEncoding.detect(first)
    self.encoding = encoding
    chunk = try decode(Array(first.dropFirst(markLength)), isLast: first.count < Self.chunkLength)
  }

  /// For looking ahead: text that is all there is.
  private init(sample: [UInt8], of source: TextSource) {
    (file, chunk, isSample) = (source.file, sample, true)
  }

  private var isSample: Bool = false

  /// A source of the next bytes that are already read, which leaves this one where it is.
  var sample: TextSource { TextSource(sample: Array(chunk[position...]), of: self) }

  mutating func peek() throws -> UInt8? {
    if position == chunk.count, !isSample {
      let bytes = try read()
      (chunk, position) = (try decode(bytes, isLast: bytes.count < Self.chunkLength), 0)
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

  /// Text that is not UTF-8 was, nearly always, saved by a Windows program in Western Europe.
  static func string(_ bytes: [UInt8]) -> String {
    if let text = String(validating: bytes, as: UTF8.self) { return text }
    let upper = Array("€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8D}Ž\u{8F}\u{90}‘’“”•–—˜™š›œ\u{9D}žŸ".unicodeScalars)
    let scalars = bytes.map {
      (0x80..<0xA0).contains($0) ? upper[Int($0) - 0x80] : Unicode.Scalar($0)
    }
    return String(String.UnicodeScalarView(scalars))
  }

  private func read() throws -> [UInt8] {
    var bytes = [UInt8](repeating: 0, count: Self.chunkLength)
    let count = try bytes.withUnsafeMutableBytes(file.read)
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
