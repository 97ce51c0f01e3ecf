import Coffer

/// A parsed command line.
struct Invocation: Sendable {
  let verb: Verb
  private(set) var arguments: [String] = []
  private var given: [String: [String]] = [:]

  init(_ words: [String], verbs: [Verb]) throws {
    verb = try Self.verb(of: words, in: verbs)
    var rest = words.dropFirst(verb.name.split(separator: " ").count)
    while let word = rest.popFirst() {
      if word == "--" {
        arguments += rest
        break
      }
      if Self.isOption(word) { try readOption(word, from: &rest) } else { arguments.append(word) }
    }
    if !has(.help) { try checkArgumentCount() }
  }

  func has(_ option: Option) -> Bool { given[option.name] != nil }

  func values(_ option: Option) -> [String] { given[option.name] ?? [] }

  func value(_ option: Option) -> String? {
    given[option.name]?.last ?? option.environment.flatMap(environmentValue)
  }

  func mistake(_ message: String) -> UsageError {
    UsageError(message: message, hint: "See `coffer help \(verb.name)`.")
  }

  static func verb(of words: [String], in verbs: [Verb]) throws -> Verb {
    if let verb = verbs.first(where: {
      words.starts(with: $0.name.split(separator: " ").map(String.init))
    }) {
      return verb
    }
    let first = words.first ?? ""
    guard !first.hasPrefix("-") else {
      throw UsageError(message: "Options follow the verb.", hint: "See `coffer help`.")
    }
    let names = verbs.map(\.name)
    let family = names.filter { $0.hasPrefix(first + " ") }
    let second = words.dropFirst().first.flatMap { isOption($0) ? nil : $0 }
    guard family.isEmpty else {
      let choices = family.map { String($0.dropFirst(first.count + 1)) }
      throw UsageError(
        message: second.map { "There is no verb \(first) \($0)." }
          ?? "\(first) needs a second word.",
        hint: (second ?? "").suggestion(from: choices))
    }
    let guess = first.closest(in: names.map { String($0.prefix { $0 != " " }) })
    throw UsageError(
      message: "There is no verb \(first).",
      hint: guess.map { "Did you mean \($0)?" } ?? "See `coffer help`.")
  }

  /// SQL may begin with a comment, and a file may be `-`.
  private static func isOption(_ word: String) -> Bool {
    let name = word.prefix { $0 != "=" }
    return word.hasPrefix("-") && !name.contains(where: \.isWhitespace)
      && name.drop { $0 == "-" }.first?.isLetter == true
  }

  private mutating func readOption(_ word: String, from rest: inout ArraySlice<String>) throws {
    let parts = word.split(separator: "=", maxSplits: 1, omittingEmptySubsequences: false)
    let name = parts[0] == "-h" ? "--help" : String(parts[0])
    guard let option = verb.allOptions.first(where: { "--" + $0.name == name }) else {
      throw unknownOption(name)
    }
    guard option.value != nil else {
      guard parts.count == 1 else { throw mistake("\(name) takes no value.") }
      given[option.name] = []
      return
    }
    let value = parts.count == 2 ? String(parts[1]) : rest.popFirst() ?? ""
    guard !value.isEmpty, parts.count == 2 || !Self.isOption(value) else {
      throw mistake("\(name) needs a value.")
    }
    guard option.choices.isEmpty || option.choices.contains(value) else {
      throw UsageError(
        message: "\(value) is not a value for \(name).",
        hint: value.suggestion(from: option.choices))
    }
    guard option.isRepeatable || given[option.name] ?? [value] == [value] else {
      throw mistake("\(name) is given twice.")
    }
    given[option.name] = (option.isRepeatable ? values(option) : []) + [value]
  }

  private func unknownOption(_ name: String) -> UsageError {
    if name == "--passphrase" || name == "--password" {
      return UsageError(
        message: "A passphrase is never an argument, where other users could see it.",
        hint: "Use --passphrase-file, or type it at the prompt.")
    }
    var error = mistake("\(verb.name) has no option \(name).")
    if let guess = name.closest(in: verb.allOptions.map { "--" + $0.name }) {
      error.hint = "Did you mean \(guess)?"
    }
    return error
  }

  /// A surplus argument is not repeated: it may be a value or a passphrase.
  private func checkArgumentCount() throws {
    if let missing = verb.arguments.dropFirst(arguments.count).first, !missing.isOptional {
      throw mistake("\(verb.name) needs \(missing.name).")
    }
    guard arguments.count <= verb.arguments.count || verb.arguments.last?.takesRest == true else {
      var error = mistake(
        "\(verb.name) takes \(counted(verb.arguments.count, "argument")), not \(arguments.count).")
      if !verb.arguments.isEmpty {
        error.hint = "Put quotes around one that has spaces. " + (error.hint ?? "")
      }
      throw error
    }
  }
}
