/// Help text, made from the verbs' declarations.
enum Help {
  static let purpose: String =
    "Coffer keeps an encrypted database whose tables are stored, and locked, by class."
  static let passphraseSources: String = """
    The passphrase comes from --passphrase-file, COFFER_PASSPHRASE, the systemd credential
    coffer.passphrase or a prompt, in that order.
    """

  static func overview(_ verbs: [Verb]) -> String {
    """
    \(purpose)

    Usage: coffer VERB [ARGUMENTS] [OPTIONS]

    Verbs:
    \(columns(verbs.map { ($0.name, $0.summary) }))

    Options for every verb:
    \(list(Option.shared))

    \(passphraseSources)

    Exit status:
    \(columns(ExitStatus.allCases.map { (String($0.rawValue), $0.meaning) }))

    `coffer help VERB` says more.
    """
  }

  static func page(_ verb: Verb) -> String {
    let sections = [
      verb.summary, "Usage: \(usage(verb))", verb.details,
      verb.options.isEmpty ? nil : "Options:\n" + list(verb.options),
      "Options for every verb:\n" + list(Option.shared), "Example:\n  \(verb.example)",
    ]
    return sections.compactMap { $0 }.joined(separator: "\n\n")
  }

  static func usage(_ verb: Verb) -> String {
    let arguments = verb.arguments.map { $0.isOptional ? "[\($0.name)]" : $0.name }
    return (["coffer", verb.name] + arguments + ["[OPTIONS]"]).joined(separator: " ")
  }

  private static func list(_ options: [Option]) -> String {
    columns(options.map { ($0.usage, $0.explanation) })
  }

  private static func columns(_ rows: [(String, String)]) -> String {
    let width = rows.map(\.0.count).max() ?? 0
    return rows.map { left, right in
      wrapped(right, width: 95 - width).enumerated()
        .map { "  " + ($0 == 0 ? left : "").padded(to: width) + "  " + $1 }.joined(separator: "\n")
    }.joined(separator: "\n")
  }

  private static func wrapped(_ text: String, width: Int) -> [String] {
    text.split(separator: " ").reduce(into: []) { lines, word in
      if let last = lines.last, last.count + 1 + word.count <= width {
        lines[lines.count - 1] += " " + word
      } else {
        lines.append(String(word))
      }
    }
  }
}
