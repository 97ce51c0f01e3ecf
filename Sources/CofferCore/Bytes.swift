/// Reads big-endian fields from bytes that may be cut short or damaged.
package struct ByteReader<Bytes: RandomAccessCollection<UInt8>> {
  /// The bytes ended before the field did.
  package struct Truncated: Error {}

  package private(set) var rest: Bytes.SubSequence

  package init(_ bytes: Bytes) { rest = bytes[...] }

  package mutating func bytes(_ count: Int) throws -> Bytes.SubSequence {
    guard count >= 0, count <= rest.count else { throw Truncated() }
    defer { rest = rest.dropFirst(count) }
    return rest.prefix(count)
  }

  package mutating func integer<T: FixedWidthInteger & UnsignedInteger>(_ type: T.Type) throws -> T
  {
    try bytes(T.bitWidth / 8).reduce(0) { $0 << 8 | T($1) }
  }
}

extension FixedWidthInteger {
  package var bigEndianBytes: [UInt8] {
    (0..<Self.bitWidth / 8).reversed().map { UInt8(truncatingIfNeeded: self >> ($0 * 8)) }
  }
}

extension Sequence<UInt8> {
  /// Lowercase hexadecimal. Not for secrets: the result cannot be wiped.
  package var hex: String {
    let digits = Array("0123456789abcdef".utf8)
    return String(
      decoding: flatMap { [digits[Int($0 >> 4)], digits[Int($0 & 15)]] }, as: UTF8.self)
  }
}

extension [UInt8] {
  /// Nil unless `hex` is pairs of hexadecimal digits.
  package init?(hex: some StringProtocol) {
    let digits = hex.utf8.compactMap { Character(Unicode.Scalar($0)).hexDigitValue }
    guard digits.count == hex.utf8.count, digits.count % 2 == 0 else { return nil }
    self = stride(from: 0, to: digits.count, by: 2).map { UInt8(digits[$0] << 4 | digits[$0 + 1]) }
  }
}
