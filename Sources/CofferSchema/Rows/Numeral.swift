import CofferSQL

/// A number as a text file spells it, with a point for its decimal mark.
package struct Numeral {
  package let text: String
  private let isWhole: Bool

  /// With a comma for the mark, points may group thousands.
  package init?(_ spelling: String, hasDecimalComma: Bool) {
    var bytes = spelling.utf8[...]
    func digits() -> Int {
      let count = bytes.prefix { $0 &- 48 < 10 }.count
      bytes = bytes.dropFirst(count)
      return count
    }
    func take(_ choices: StaticString) -> Bool {
      guard let first = bytes.first, choices.withUTF8Buffer({ $0.contains(first) }) else {
        return false
      }
      bytes = bytes.dropFirst()
      return true
    }
    _ = take("+-")
    var count = digits()
    let mayGroup = hasDecimalComma && (1...3).contains(count)
    while mayGroup, take(".") { guard digits() == 3 else { return nil } }
    let hasFraction = take(hasDecimalComma ? "," : ".")
    if hasFraction { count += digits() }
    let hasExponent = count > 0 && take("eE")
    if hasExponent { _ = take("+-") }
    guard count > 0, !hasExponent || digits() > 0, bytes.isEmpty else { return nil }
    isWhole = !hasFraction && !hasExponent
    text =
      !hasDecimalComma
      ? spelling : String(spelling.compactMap { $0 == "." ? nil : $0 == "," ? "." : $0 })
  }

  /// The number, if writing it out again gives exactly this text.
  package var exact: SQLValue? {
    if isWhole { return Int64(text).flatMap { String($0) == text ? .integer($0) : nil } }
    return Double(text).flatMap { String($0) == text && text != "-0.0" ? .real($0) : nil }
  }

  /// The number, if it has every digit that counts. Zeros in front count: they mark a code.
  package var value: SQLValue? {
    if let exact { return exact }
    let unsigned = text.utf8.drop { "+-".utf8.contains($0) }
    guard unsigned.first != 48 || unsigned.dropFirst().first.map({ $0 &- 48 >= 10 }) ?? true else {
      return nil
    }
    if isWhole { return Int64(text).map(SQLValue.integer) }
    guard let number = Double(text), number.isFinite else { return nil }
    // Up to 17 digits are what programs print of a double.
    let significant = unsigned.prefix { $0 | 32 != 101 }.filter { $0 != 46 }.drop { $0 == 48 }
      .reversed().drop { $0 == 48 }.count
    return significant <= 15 || significant <= 17 && abs(number) < 1e13 ? .real(number) : nil
  }

  /// Whether `mark` in this could as well group thousands, as in 1,234.
  package static func mayBeGrouped(_ spelling: String, by mark: Character) -> Bool {
    let parts = spelling.drop { "+-".contains($0) }.split(
      separator: mark, omittingEmptySubsequences: false)
    return parts.count > 1 && (1...3).contains(parts[0].count) && parts[0].first != "0"
      && parts.dropFirst().allSatisfy { $0.count == 3 } && parts.joined().allSatisfy(\.isNumber)
  }
}
