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

  package func hash(into hasher: inout Hasher) {
    text.utf8.withContiguousStorageIfAvailable { hasher.combine(bytes: UnsafeRawBufferPointer($0)) }
  }
}
