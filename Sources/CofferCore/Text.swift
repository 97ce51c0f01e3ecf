import Glibc

extension StringProtocol {
  /// Lowercased as SQLite compares names: ASCII letters only.
  package var folded: String {
    var text = String(self)
    return text.withUTF8 { bytes in
      String(unsafeUninitializedCapacity: bytes.count) { folded in
        var index = 0
        while index < bytes.count {
          folded[index] = bytes[index] &- 65 < 26 ? bytes[index] + 32 : bytes[index]
          index += 1
        }
        return index
      }
    }
  }

  package var trimmed: String {
    let whole = String(self)
    if let first = whole.utf8.first, let last = whole.utf8.last, (33..<128).contains(first),
      (33..<128).contains(last)
    {
      return whole
    }
    guard let first = whole.firstIndex(where: { !$0.isWhitespace }),
      let last = whole.lastIndex(where: { !$0.isWhitespace })
    else { return "" }
    return String(whole[first...last])
  }

  /// The candidate that this is most likely a misspelling of.
  package func closest(in candidates: some Sequence<String>) -> String? {
    let typed = Array(folded.utf8)
    return candidates.map { ($0, editDistance(typed, Array($0.folded.utf8))) }
      .filter { $0.1 <= Swift.max(2, typed.count / 4) && $0.1 < typed.count }
      .min { $0.1 < $1.1 }?.0
  }

  /// A hint that names the closest candidate, or else lists them all.
  package func suggestion(from candidates: [String]) -> String {
    closest(in: candidates).map { "Did you mean \($0)?" }
      ?? "Use one of: \(candidates.joined(separator: ", "))."
  }
}

/// For example "1 row" or "3 rows".
package func counted(_ count: Int, _ noun: String) -> String {
  "\(count) \(noun)\(count == 1 ? "" : "s")"
}

private func editDistance(_ a: [UInt8], _ b: [UInt8]) -> Int {
  var row = Array(0...b.count)
  for (i, left) in a.enumerated() {
    var diagonal = row[0]
    row[0] = i + 1
    for (j, right) in b.enumerated() {
      let best = min(row[j] + 1, row[j + 1] + 1, diagonal + (left == right ? 0 : 1))
      diagonal = row[j + 1]
      row[j + 1] = best
    }
  }
  return row[b.count]
}

extension String {
  /// Whether `word`, which is lowercase ASCII, stands anywhere in this, in any case.
  package func holds(word: String) -> Bool { strstr(folded, word) != nil }
}
