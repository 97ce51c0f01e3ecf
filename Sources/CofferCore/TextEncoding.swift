/// The Unicode encodings in which editors save text.
package enum TextEncoding {
  case utf8
  case utf16(bigEndian: Bool)

  /// Judges by the byte order mark or, without one, by the zero bytes that UTF-16 gives ASCII.
  package static func detect(_ bytes: some RandomAccessCollection<UInt8>) -> (
    encoding: TextEncoding, markLength: Int
  ) {
    if bytes.starts(with: [0xEF, 0xBB, 0xBF]) { return (.utf8, 3) }
    if bytes.starts(with: [0xFF, 0xFE]) { return (.utf16(bigEndian: false), 2) }
    if bytes.starts(with: [0xFE, 0xFF]) { return (.utf16(bigEndian: true), 2) }
    guard bytes.count >= 4, bytes.count % 2 == 0 else { return (.utf8, 0) }
    let zeros = bytes.prefix(4).map { $0 == 0 }
    if zeros == [false, true, false, true] { return (.utf16(bigEndian: false), 0) }
    if zeros == [true, false, true, false] { return (.utf16(bigEndian: true), 0) }
    return (.utf8, 0)
  }

  /// Hands the text to `emit` as UTF-8, a byte at a time, so that secrets need no other buffer.
  /// Returns false at the first sequence that is not valid.
  package static func decode(
    _ bytes: some RandomAccessCollection<UInt8>, into emit: (UInt8) -> Void
  ) -> Bool {
    let (encoding, markLength) = detect(bytes)
    let body = bytes.dropFirst(markLength)
    guard case .utf16(let bigEndian) = encoding else {
      return !transcode(
        body.makeIterator(), from: UTF8.self, to: UTF8.self, stoppingOnError: true, into: emit)
    }
    var iterator = body.makeIterator()
    let units = AnyIterator<UInt16> {
      guard let first = iterator.next(), let second = iterator.next() else { return nil }
      let unit = UInt16(first) << 8 | UInt16(second)
      return bigEndian ? unit : unit.byteSwapped
    }
    return !transcode(units, from: UTF16.self, to: UTF8.self, stoppingOnError: true, into: emit)
      && body.count % 2 == 0
  }
}
