/// Finds national identifiers, e-mail addresses and phone numbers.
enum PersonalValues {
  static func isNationalID(_ text: Scanned, at start: Int) -> Bool {
    guard text.count - start >= 9, (start..<start + 8).contains(where: text.isDigit) else {
      return false
    }
    func digits(_ shape: String) -> [Int]? {
      text.hasShape(shape, at: start) ? text.digits(in: start..<start + shape.utf8.count) : nil
    }
    func number(_ digits: some Sequence<Int>) -> Int { digits.reduce(0) { $0 * 10 + $1 } }

    // United States: social security and taxpayer numbers.
    if let digits = digits("999-99-9999") {
      return ![0, 666].contains(number(digits[..<3])) && number(digits[3..<5]) > 0
        && number(digits[5...]) > 0
    }
    // United Kingdom: national insurance numbers.
    if digits("AA999999A") != nil { return text[start + 8] <= 68 }
    if digits("AA 99 99 99 A") != nil { return text[start + 12] <= 68 }
    // Spain: the letter is a check.
    if let digits = digits("99999999A") {
      return Array("TRWAGMYFPDXBNJZSQVHLCKE".utf8)[number(digits) % 23] == text[start + 8]
    }
    // France: the last two digits are a check.
    if let digits = digits("9 99 99 99 999 999 99") {
      return 97 - number(digits[..<13]) % 97 == number(digits[13...])
    }
    // Brazil: so are these.
    if let digits = digits("999.999.999-99") {
      return [9, 10].allSatisfy { (count: Int) in
        var sum = 0
        for index in 0..<count { sum += digits[index] * (count + 1 - index) }
        return sum * 10 % 11 % 10 == digits[count]
      }
    }
    // Italy, and Switzerland.
    return digits("AAAAAA99A99A999A") != nil || digits("756.9999.9999.99") != nil
  }

  /// `index` is that of the `@`.
  static func isEmail(_ text: Scanned, at index: Int) -> Bool {
    guard text.is(index, "@"), text.isAlphanumeric(index - 1) || text[index - 1] >= 128 else {
      return false
    }
    var end = text.end(from: index + 1) {
      text.isAlphanumeric($0) || text[$0] >= 128 || text.is($0, ".") || text.is($0, "-")
    }
    while end > index, !text.isAlphanumeric(end - 1) { end -= 1 }
    guard let dot = (index..<max(index, end)).last(where: { text.is($0, ".") }) else {
      return false
    }
    let isImageScale = text.isDigit(index + 1) && text.has("x.", at: index + 2)
    return dot > index + 1 && end - dot > 2 && (dot + 1..<end).allSatisfy(text.isLetter)
      && !isImageScale
  }

  /// In international form, or in the North American one. Other national forms are just digits.
  static func isPhone(_ text: Scanned, at start: Int) -> Bool {
    guard text.is(start, "+") else {
      return (text.isDigit(start) || text.is(start, "("))
        && ["(999) 999-9999", "999-999-9999", "999.999.9999"].contains {
          text.hasShape($0, at: start)
        }
    }
    let end = text.end(from: start + 1) { text.isDigit($0) || " -()".utf8.contains(text[$0]) }
    let isDecimal = text.is(end, ".") && text.isDigit(end + 1)
    return text[start + 1] > 48 && (8...15).contains(text.digits(in: start..<end).count)
      && !isDecimal
  }
}
