import Coffer

/// The shell's dot commands.
enum ShellCommand: String, CaseIterable {
  case lock, unlock, tables, schema, status, help, quit

  static var overview: String {
    allCases.map { "  " + ".\($0)".padded(to: 9) + $0.summary }.joined(separator: "\n")
  }

  static func parse(_ line: String) throws -> (command: ShellCommand, argument: String) {
    let text = line.hasSuffix(";") ? line.dropLast() : line[...]
    let word = text.prefix { !$0.isWhitespace }
    guard let command = ShellCommand(rawValue: word == ".exit" ? "quit" : word.dropFirst().folded)
    else {
      throw UsageError(
        message: "There is no command \(word).",
        hint: word.suggestion(from: allCases.map { ".\($0)" }))
    }
    let argument = text.dropFirst(word.count).trimmed
    guard argument.isEmpty || command == .schema else {
      throw UsageError(message: ".\(command) takes no argument.")
    }
    return (command, argument)
  }

  private var summary: String {
    switch self {
    case .lock: "Post a simulated lock notification."
    case .unlock: "Post a simulated unlock notification, and read the passphrase afresh."
    case .tables: "List the tables with their classes."
    case .schema: "Show the schema, or with a name that of one table."
    case .status: "Show which compartments are open."
    case .help: "Show these commands."
    case .quit: "Leave. So does Ctrl-D."
    }
  }
}
