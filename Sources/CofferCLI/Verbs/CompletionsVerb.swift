import Coffer

extension Verb {
  static let completions: Verb = Verb(
    name: "completions", summary: "Print the completion script for bash, zsh or fish.",
    arguments: [Argument(name: "SHELL")], example: "source <(coffer completions bash)"
  ) { invocation in
    let name = invocation.arguments[0]
    guard let shell = Completions(rawValue: name) else {
      throw UsageError(
        message: "There are no completions for \(name).",
        hint: name.suggestion(from: Completions.allCases.map(\.rawValue)))
    }
    let script = shell.script(for: Main.verbs)
    try invocation.print(json: JSON(["shell": .text(name), "script": .text(script)]), text: script)
  }
}
