/// Finds IBANs: a country of the registry, its length, and the mod 97 check.
enum IBANs {
  static let countriesByLength: [Int: String] = [
    15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV", 22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG", 25: "LY PT ST", 26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV", 29: "BR EG PS QA UA",
    30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
  ]

  private static let lengths: [Int: Int] = Dictionary(
    uniqueKeysWithValues: countriesByLength.flatMap { length, countries in
      countries.split(separator: " ").map { ($0.utf8.reduce(0) { $0 << 8 | Int($1) }, length) }
    })

  static func occur(in text: Scanned) -> Bool {
    var index = 0
    while index + 15 <= text.count {
      if text.isDigit(index + 3), text.isLetter(index), text.isLetter(index + 1),
        !text.isLetter(index + 2),
        text.startsWord(index),
        let length = lengths[Int(text[index] & ~32) << 8 | Int(text[index + 1] & ~32)],
        isIBAN(at: index, length: length, in: text)
      {
        return true
      }
      index += 1
    }
    return false
  }

  private static func isIBAN(at start: Int, length: Int, in text: Scanned) -> Bool {
    let separator: UInt8 = text.is(start + 4, "-") ? 45 : 32
    var positions: [Int] = []
    var index = start
    var isRegular = true
    while positions.count < length {
      if text[index] == separator {
        isRegular = isRegular && positions.count % 4 == 0
        index += 1
      }
      guard text.isAlphanumeric(index) else { return false }
      positions.append(index)
      index += 1
    }
    guard !text.isAlphanumeric(index), text.isDigit(positions[2]), text.isDigit(positions[3]) else {
      return false
    }
    // One in 97 of anything passes the check, so prose and hexadecimal must be told apart first.
    let letters = positions.dropFirst(4).filter(text.isLetter).map { text[$0] }
    let isCapitals = positions.allSatisfy { text[$0] < 97 }
    let isHexadecimal =
      !letters.isEmpty && positions.allSatisfy { text.isDigit($0) || text[$0] | 32 <= 102 }
    let isMostlyDigits = letters.count * 2 <= length - 4
    guard !isHexadecimal, [isCapitals, isRegular, isMostlyDigits].count(where: { $0 }) >= 2 else {
      return false
    }
    let remainder = (positions.dropFirst(4) + positions.prefix(4)).reduce(0) { remainder, index in
      let byte = Int(text[index])
      return (text.isDigit(index) ? remainder * 10 + byte - 48 : remainder * 100 + (byte | 32) - 87)
        % 97
    }
    return remainder == 1
  }
}
