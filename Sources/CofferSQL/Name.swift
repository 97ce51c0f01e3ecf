import CofferCore
import Glibc

/// The name of a table, column or other object, compared as SQLite compares it: ASCII letters
/// without case, everything else byte by byte.
package struct Name: Sendable, Hashable, Codable, CustomStringConvertible,
  ExpressibleByStringLiteral
{
  package let description: String
  private let folded: [UInt8]

  package init(_ text: String) {
    description = text
    folded = Array(text.folded.utf8)
  }

  package init(stringLiteral text: String) { self.init(text) }

  package init(from decoder: any Decoder) throws { self.init(try String(from: decoder)) }

  package func encode(to encoder: any Encoder) throws { try description.encode(to: encoder) }

  package var quoted: String { description.quotedName }

  /// In quotes only if it is not one plain word.
  package var spelt: String {
    let isPlain =
      folded.allSatisfy { $0 == 95 || $0 &- 97 < 26 || $0 &- 48 < 10 }
      && folded.first.map { $0 &- 48 >= 10 } == true
    return isPlain ? description : quoted
  }

  /// `prefix` is in lowercase.
  package func hasPrefix(_ prefix: String) -> Bool { folded.starts(with: prefix.utf8) }

  package static func == (lhs: Self, rhs: Self) -> Bool { lhs.folded == rhs.folded }

  package func hash(into hasher: inout Hasher) { hasher.combine(folded) }
}

/// Text that equals only the same bytes. Swift strings that differ in normalisation are equal,
/// and as SQL they are not.
package struct ExactText: Sendable, Hashable {
  private var text: String

  package init(_ text: String) {
    self.text = text
    self.text.makeContiguousUTF8()
  }

  package static func == (lhs: Self, rhs: Self) -> Bool {
    var left = lhs.text
    var right = rhs.text
    return left.withUTF8 { left in
      right.withUTF8 { right in
        guard left.count == right.count, let start = left.baseAddress, let other = right.baseAddress
        else { return left.count == right.count }
        return start == other || memcmp(start, other, left.count) == 0
      }
    }
  }

  /// Much quicker than a hash, and no defence against texts that are chosen to collide.
  package var fingerprint: UInt64 {
    text.utf8.withContiguousStorageIfAvailable { text in
      let bytes = UnsafeRawBufferPointer(text)
      let words = bytes.count / 8
      var sum = bytes[(words * 8)...].reduce(UInt64(bytes.count)) { $0 << 8 | UInt64($1) }
      for word in 0..<words {
        sum =
          (sum ^ bytes.loadUnaligned(fromByteOffset: word * 8, as: UInt64.self))
          &* 0x9E37_79B9_7F4A_7C15
        sum ^= sum >> 32
      }
      return sum
    } ?? 0
  }

  package func hash(into hasher: inout Hasher) {
    text.utf8.withContiguousStorageIfAvailable { hasher.combine(bytes: UnsafeRawBufferPointer($0)) }
  }
}
