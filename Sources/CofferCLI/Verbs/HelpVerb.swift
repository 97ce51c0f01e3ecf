import Coffer

extension Verb {
  private static let man: Option = Option(name: "man", help: "Print the manual page, in roff.")

  static let help: Verb = Verb(
    name: "help", summary: "Show the verbs, or the help for one.",
    arguments: [Argument(name: "VERB", isOptional: true, takesRest: true)],
    options: [man], example: "coffer help import"
  ) { invocation in
    if invocation.has(man) { return try Console.print(ManualPage.text(Main.verbs)) }
    let family = Main.verbs.filter {
      $0.name.hasPrefix(invocation.arguments.joined(separator: " ") + " ")
    }
    let verbs =
      invocation.arguments.isEmpty
      ? Main.verbs
      : family.isEmpty ? [try Invocation.verb(of: invocation.arguments, in: Main.verbs)] : family
    let objects = verbs.map { verb in
      JSON([
        "name": .text(verb.name), "summary": .text(verb.summary), "usage": .text(Help.usage(verb)),
        "options": .array(verb.allOptions.map { .text("--" + $0.name) }),
      ])
    }
    try invocation.print(
      json: .array(objects),
      text: invocation.arguments.isEmpty
        ? Help.overview(verbs) : verbs.map(Help.page).joined(separator: "\n\n"))
  }
}
