import CofferCore

/// What the name of a column or property says of its values, in any case style.
package struct FieldName: Sendable {
  /// A field that is named for something which is never stored.
  package enum Secret: Sendable {
    case password
    /// Named as a hash, so that a bare digest is believed to be one.
    case passwordHash
    case securityCode
    /// Only a value that looks like one is a PIN: a `pin` may be on a circuit board or a map.
    case pin

    /// The prohibited kind, if this field cannot hold `value`.
    package func prohibits(_ value: String) -> Finding.Kind? {
      if value.isEmpty { return nil }
      return switch self {
      case .password: Credentials.isPasswordHash(value) ? nil : .password
      case .passwordHash:
        Credentials.isPasswordHash(value) || Credentials.isDigest(value) ? nil : .password
      case .securityCode: .securityCode
      case .pin: (4...8).contains(value.count) && value.allSatisfy(\.isNumber) ? .pin : nil
      }
    }
  }

  /// Lowercase, without digits.
  private let words: [String]
  /// Each run of up to four words, joined, and also without a plural ending.
  private let phrases: Set<String>

  package init(_ name: String) {
    var words = [""]
    let characters = Array(name.prefix(128))
    for (index, character) in characters.enumerated() {
      let startsWord =
        index > 0 && character.isUppercase
        && (characters[index - 1].isLowercase
          || characters.dropFirst(index + 1).first?.isLowercase == true)
      if !character.isLetter || startsWord { words.append("") }
      if character.isLetter { words[words.count - 1] += character.lowercased() }
    }
    let kept = words.filter { !$0.isEmpty }
    let runs = kept.indices.flatMap { start in (1...4).map { kept[start...].prefix($0).joined() } }
    self.words = kept
    phrases = Set(runs + runs.compactMap(Self.singular))
  }

  package var secret: Secret? {
    guard let first = words.first, !Vocabulary.questions.contains(first) else { return nil }
    let core = Array(words.reversed().drop(while: Vocabulary.wrappers.contains).reversed())
    let endings = Set((1...4).map { core.suffix($0).joined() })
    if !endings.isDisjoint(with: Vocabulary.passwords) {
      return phrases.isDisjoint(with: Vocabulary.hashes) ? .password : .passwordHash
    }
    if endings.contains("passwordhash") || endings.contains("hashedpassword") {
      return .passwordHash
    }
    if !endings.isDisjoint(with: Vocabulary.securityCodes) { return .securityCode }
    return endings.isDisjoint(with: Vocabulary.pins) ? nil : .pin
  }

  /// Whether it is named as a key, such as `id` or `order_uuid`.
  package var isIdentifier: Bool { words.last.map(["id", "uuid", "guid"].contains) ?? false }

  /// What each of `names` suggests, given the others and the table or object that has them.
  package static func hints(for names: [String], in container: String?) -> [Finding.Kind?] {
    let fields = names.map(FieldName.init)
    let container = container.map(FieldName.init)
    let isOfPatient = container?.namesPatient == true || fields.contains(where: \.namesPatient)
    return fields.map { $0.hint(in: container, isOfPatient: isOfPatient) ?? $0.hint }
  }

  var namesPatient: Bool { phrases.contains("patient") }

  /// Whether it is health data where a patient is named beside it.
  var isClinical: Bool { !phrases.isDisjoint(with: Vocabulary.clinical) }

  /// What the name suggests only in its company.
  func hint(in container: FieldName?, isOfPatient: Bool) -> Finding.Kind? {
    if isOfPatient, isClinical { return .health }
    if words == ["name"], container?.isAboutPeople == true { return .personName }
    return words == ["number"] && container?.phrases.contains("card") == true ? .cardNumber : nil
  }

  /// What the name suggests by itself.
  package var hint: Finding.Kind? {
    if secret == .password || secret == .passwordHash { return .passwordHash }
    if let kind = Vocabulary.wholeNames[words.joined()] { return kind }
    guard let last = words.last, !Vocabulary.metadata.contains(last) else { return nil }
    if last == "name", words.count > 1, Vocabulary.people.contains(words[words.count - 2]) {
      return .personName
    }
    // A reference to a thing is not the thing, unless the identifier is the point.
    return Vocabulary.phrases.first { kind, known in
      !phrases.isDisjoint(with: known) && (!isIdentifier || kind == .nationalID)
    }?.kind
  }

  private var isAboutPeople: Bool {
    words.last.map { Vocabulary.people.contains(Self.singular($0) ?? $0) } ?? false
  }

  private static func singular(_ word: String) -> String? {
    if word.hasSuffix("ies") { return word.dropLast(3) + "y" }
    if word.hasSuffix("sses") { return String(word.dropLast(2)) }
    return word.hasSuffix("s") && !word.hasSuffix("ss") ? String(word.dropLast()) : nil
  }
}
