/// Tells, with no copy of any value, whether JSON text may have a key that is named for a secret.
/// Only such text is parsed: that is slow, and leaves its values on a heap that is never wiped.
enum SecretKeys {
  private static let words: [[UInt8]] =
    Vocabulary.passwords.union(Vocabulary.securityCodes).union(Vocabulary.pins).map {
      Array($0.utf8)
    }

  static func mayOccur(in text: Scanned) -> Bool {
    var index = 0
    while index < text.count {
      defer { index += 1 }
      guard text.is(index, "\"") else { continue }
      let start = index + 1
      index = start
      while index < text.count, !text.is(index, "\"") { index += text.is(index, "\\") ? 2 : 1 }
      let isKey = text.is(text.end(from: index + 1) { text[$0] <= 32 }, ":")
      if isKey, (start..<index).contains(where: { mayStartWord(at: $0, before: index, in: text) }) {
        return true
      }
    }
    return false
  }

  /// What is escaped, or not ASCII, is left to the parser.
  private static func mayStartWord(at start: Int, before end: Int, in text: Scanned) -> Bool {
    if text[start] > 127 || text.is(start, "\\") { return true }
    return text.isLetter(start)
      && words.contains { word in
        var index = start
        return word.allSatisfy { letter in
          while index < end, !text.isLetter(index) { index += 1 }
          defer { index += 1 }
          return index < end && text[index] | 32 == letter
        }
      }
  }
}
