/// The manual page, in roff, made from the verbs' declarations.
enum ManualPage {
  static func text(_ verbs: [Verb]) -> String {
    let start = [
      ".TH COFFER 1 \"\" \"Coffer \(Main.version)\"", ".SH NAME",
      #"coffer \- an encrypted database that is stored, and locked, by class"#,
      ".SH SYNOPSIS", "coffer VERB [ARGUMENTS] [OPTIONS]", ".SH DESCRIPTION", escaped(Help.purpose),
      ".PP", escaped(Help.passphraseSources),
      ".SH OPTIONS FOR EVERY VERB",
    ]
    let statuses = ExitStatus.allCases.flatMap { entry(String($0.rawValue), $0.meaning) }
    return
      (start + entries(Option.shared) + [".SH VERBS"] + verbs.flatMap(section) + [".SH EXIT STATUS"]
      + statuses).joined(separator: "\n")
  }

  private static func section(_ verb: Verb) -> [String] {
    let details = verb.details.map { [".PP", escaped($0)] } ?? []
    return [".SS " + escaped(Help.usage(verb)), escaped(verb.summary)] + details
      + entries(verb.options) + [".PP", ".EX", escaped(verb.example), ".EE"]
  }

  private static func entries(_ options: [Option]) -> [String] {
    options.flatMap { entry($0.usage, $0.explanation) }
  }

  private static func entry(_ term: String, _ meaning: String) -> [String] {
    [".TP", #"\fB\#(escaped(term))\fR"#, escaped(meaning)]
  }

  /// Hyphens and quotes stay as they are typed, and no line can be taken for a request.
  private static func escaped(_ text: String) -> String {
    let special: [Character: String] = [
      "\\": #"\e"#, "-": #"\-"#, "'": #"\(aq"#, "`": #"\(ga"#, "\"": #"\(dq"#, "\n": "\n\\&",
    ]
    return #"\&"#
      + text.map {
        special[$0] ?? ($0.isASCII ? String($0) : $0.unicodeScalars.map(named).joined())
      }.joined()
  }

  private static func named(_ scalar: Unicode.Scalar) -> String {
    let digits = String(scalar.value, radix: 16, uppercase: true)
    return #"\[u\#(String(repeating: "0", count: max(0, 4 - digits.count)))\#(digits)]"#
  }
}
