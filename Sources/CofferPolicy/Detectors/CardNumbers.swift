/// Finds payment card numbers: an issuer's range, one of its lengths, and the Luhn check.
enum CardNumbers {
  /// By the first four digits.
  private static let issuers: [(prefixes: ClosedRange<Int>, lengths: Set<Int>)] = [
    (4000...4999, [13, 16, 19]),  // Visa
    (5100...5599, [16]), (2221...2720, [16]),  // Mastercard
    (3400...3499, [15]), (3700...3799, [15]),  // American Express
    (3000...3059, [14, 16]), (3600...3699, [14, 16]), (3800...3999, [14, 16]),  // Diners Club
    (3528...3589, [16]), (3088...3159, [16]), (3337...3349, [16]),  // JCB
    (2131...2131, [15]), (1800...1800, [15]),  // JCB's older cards
    (6000...6599, [16, 17, 18, 19]), (8100...8171, [16]),  // Discover, UnionPay, RuPay, Elo
    (5000...5099, [16, 19]), (5600...5899, [16, 18, 19]),  // Maestro
    (6700...6799, [16, 17, 18, 19]),  // Maestro
    (2200...2205, [16]), (9792...9792, [16]),  // Mir, Troy
  ]

  /// Payment gateways publish these for testing, and the rule for 13 digits would pass them.
  private static let ambiguousTestNumbers: Set<Int> = [
    4_012_888_818_888, 4_911_830_000_000, 4_929_000_000_006,
  ]

  static func ranges(in text: Scanned) -> [Range<Int>] {
    var found: [Range<Int>] = []
    var index = 0
    while index < text.count {
      guard text.isDigit(index) else {
        index += 1
        continue
      }
      if let end = endOfNumber(at: index, in: text) {
        found.append(index..<end)
        index = end
      } else {
        index = text.endOfDigits(from: index)
      }
    }
    return found
  }

  /// Track 1 goes on with `^NAME^` and the expiry; track 2 with `=`, the expiry and a service code.
  static func isTrack(after end: Int, in text: Scanned) -> Bool {
    if text.is(end, "=") { return text.endOfDigits(from: end + 1) - end > 7 }
    guard text.is(end, "^") else { return false }
    let name = text.end(from: end + 1) { $0 < end + 28 && !text.is($0, "^") }
    return text.is(name, "^") && text.endOfDigits(from: name + 1) - name > 4
  }

  /// A number is one run of digits, or groups of three to six with the same separator.
  private static func endOfNumber(at start: Int, in text: Scanned) -> Int? {
    var end = text.endOfDigits(from: start)
    var length = end - start
    guard length >= 4, length <= 19, text[start] > 48, canStart(at: start, in: text) else {
      return nil
    }
    if length > 6 { return isNumber(start..<end, length: length, in: text) ? end : nil }
    let separator = text[end]
    guard separator == 32 || separator == 45 else { return nil }
    while text[end] == separator, text.isDigit(end + 1) {
      let group = text.endOfDigits(from: end + 1) - end - 1
      end = end + 1 + group
      length = length + group
      guard group <= 6, length <= 19 else { return nil }
      if isNumber(start..<end, length: length, in: text) { return end }
      if group < 3 { return nil }
    }
    return nil
  }

  /// Not inside a word, a phone number, a negative number or a decimal's fraction.
  private static func canStart(at start: Int, in text: Scanned) -> Bool {
    if text.is(start - 1, "B"), !text.isAlphanumeric(start - 2),
      text.is(text.endOfDigits(from: start), "^")
    {
      return true
    }
    guard text.startsWord(start), !text.is(start - 1, "+") else { return false }
    if text.is(start - 1, ".") { return text.isLetter(start - 2) || text.is(start - 2, ".") }
    if text.is(start - 1, "-") { return text.isAlphanumeric(start - 2) }
    let sign = text.is(0, "-") ? 1 : 0
    let isDecimalComma =
      text.is(start - 1, ",") && start > sign + 1 && text.endOfDigits(from: sign) == start - 1
      && text.endOfDigits(from: start) == text.count
    return !isDecimalComma && !followsCountryCode(start, in: text)
  }

  private static func followsCountryCode(_ start: Int, in text: Scanned) -> Bool {
    (3...5).contains {
      text.is(start - $0, "+") && text.endOfDigits(from: start - $0 + 1) == start - 1
    }
  }

  private static func isNumber(_ range: Range<Int>, length: Int, in text: Scanned) -> Bool {
    let end = range.upperBound
    guard length >= 13, !text.isLetter(end), !(text.is(end, ".") && text.isDigit(end + 1)) else {
      return false
    }
    var luhn = 0
    var isDoubled = false
    var index = end
    while index > range.lowerBound {
      index -= 1
      guard text.isDigit(index) else { continue }
      let digit = Int(text[index] - 48) * (isDoubled ? 2 : 1)
      luhn += digit > 9 ? digit - 9 : digit
      isDoubled.toggle()
    }
    guard luhn % 10 == 0 else { return false }
    let digits = text.digits(in: range)
    let prefix = digits.prefix(4).reduce(0) { $0 * 10 + $1 }
    return issuers.contains { $0.prefixes.contains(prefix) && $0.lengths.contains(length) }
      && (length > 13 || !hasCommonerMeaning(digits))
  }

  /// Cards of 13 digits are no longer issued. A valid EAN-13 is far likelier to be a product, and
  /// a number that begins with 43 or 49 an Austrian or German phone.
  private static func hasCommonerMeaning(_ digits: [Int]) -> Bool {
    let isEAN =
      digits.enumerated().reduce(0) { $0 + $1.element * ($1.offset % 2 * 2 + 1) } % 10 == 0
    return (isEAN || digits[1] == 3 || digits[1] == 9)
      && !ambiguousTestNumbers.contains(digits.reduce(0) { $0 * 10 + $1 })
  }
}
