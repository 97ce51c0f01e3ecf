import Glibc

/// The encodings in which people save text.
package enum TextEncoding: Equatable, Sendable {
  case utf8
  case utf16(bigEndian: Bool)
  case windows1252

  /// What some bytes are of a file.
  package enum Sample {
    /// They may begin with a byte order mark, and may end in the middle of a character.
    case start
    /// One whole piece of text from a file that is not UTF-16.
    case field
  }

  /// The only guess that Coffer makes of an encoding. It stays as it is, so that every file that an
  /// earlier release read is read the same.
  ///
  /// A file is UTF-16 by its byte order mark or, without one, by the zero bytes that UTF-16 gives
  /// ASCII. Other text that is not UTF-8 was, nearly always, saved by Windows in Western Europe.
  package static func guess(from bytes: some RandomAccessCollection<UInt8>, as sample: Sample) -> (
    encoding: TextEncoding, markLength: Int
  ) {
    guard sample == .start else {
      return (String(validating: bytes, as: UTF8.self) == nil ? .windows1252 : .utf8, 0)
    }
    if bytes.starts(with: [0xEF, 0xBB, 0xBF]) { return (.utf8, 3) }
    if bytes.starts(with: [0xFF, 0xFE]) { return (.utf16(bigEndian: false), 2) }
    if bytes.starts(with: [0xFE, 0xFF]) { return (.utf16(bigEndian: true), 2) }
    guard bytes.count >= 4, bytes.count % 2 == 0 else { return (.utf8, 0) }
    let zeros = bytes.prefix(4).map { $0 == 0 }
    if zeros == [false, true, false, true] { return (.utf16(bigEndian: false), 0) }
    if zeros == [true, false, true, false] { return (.utf16(bigEndian: true), 0) }
    return (.utf8, 0)
  }

  /// As `transcode`, for a whole file that is UTF-8 or UTF-16. It drops a byte order mark.
  package static func decode(file bytes: UnsafeRawBufferPointer, into emit: (UInt8) -> Void) -> Bool
  {
    let (encoding, markLength) = guess(from: bytes, as: .start)
    return encoding.transcode(UnsafeRawBufferPointer(rebasing: bytes[markLength...]), into: emit)
  }

  package static func decode(file bytes: [UInt8], into emit: (UInt8) -> Void) -> Bool {
    bytes.withUnsafeBytes { decode(file: $0, into: emit) }
  }

  /// Hands the text to `emit` as UTF-8, a byte at a time, so that a secret passes through no buffer
  /// that cannot be wiped. Returns false at the first sequence that is not valid.
  package func transcode(_ bytes: UnsafeRawBufferPointer, into emit: (UInt8) -> Void) -> Bool {
    func transcode<Source: Unicode.Encoding>(
      _ units: some Sequence<Source.CodeUnit>, from source: Source.Type
    ) -> Bool {
      !Swift.transcode(
        units.makeIterator(), from: source, to: UTF8.self, stoppingOnError: true, into: emit)
    }
    switch self {
    case .utf8:
      return transcode(bytes, from: UTF8.self)
    case .utf16:
      let units = (0..<bytes.count / 2).lazy.map { codeUnit(at: $0 * 2, in: bytes) }
      return transcode(units, from: UTF16.self) && bytes.count % 2 == 0
    case .windows1252:
      guard let scalars = Self.windows1252Scalars.value ?? Self.loadWindows1252() else {
        return false
      }
      return transcode(bytes.lazy.map { scalars[Int($0)] }, from: UTF32.self)
    }
  }

  /// Whether a piece of a UTF-16 file ends between the two halves of a character.
  package func endsInHalfAPair(_ bytes: UnsafeRawBufferPointer) -> Bool {
    bytes.count >= 2 && UTF16.isLeadSurrogate(codeUnit(at: bytes.count - 2, in: bytes))
  }

  private func codeUnit(at offset: Int, in bytes: UnsafeRawBufferPointer) -> UInt16 {
    let stored = bytes.loadUnaligned(fromByteOffset: offset, as: UInt16.self)
    return self == .utf16(bigEndian: true)
      ? UInt16(bigEndian: stored) : UInt16(littleEndian: stored)
  }

  private static let windows1252Scalars: SetOnce<[UInt32]> = SetOnce()

  /// Each byte's character, from `iconv`; nil if that cannot load the encoding now. `iconv` refuses
  /// five bytes, which stand for the control character of their own number, as they do on Windows.
  private static func loadWindows1252() -> [UInt32]? {
    let converter = iconv_open("WCHAR_T", "WINDOWS-1252")
    guard Int(bitPattern: converter) != -1 else { return nil }
    defer { iconv_close(converter) }
    let scalars = (0...UInt8.max).map { byte in
      var input = CChar(truncatingIfNeeded: byte)
      var scalar = UInt32(byte)
      withUnsafeMutablePointer(to: &input) { input in
        withUnsafeMutableBytes(of: &scalar) { output in
          var from: UnsafeMutablePointer<CChar>? = input
          var to = output.baseAddress?.assumingMemoryBound(to: CChar.self)
          var unread = 1
          var room = output.count
          iconv(converter, &from, &unread, &to, &room)
        }
      }
      return scalar
    }
    return windows1252Scalars.set(scalars)
  }
}
