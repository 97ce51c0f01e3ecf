import Coffer
import Glibc

extension Verb {
  static let sql: Verb = Verb(
    name: "sql", summary: "Run statements as one transaction.",
    arguments: [Argument(name: "SQL", isOptional: true)], options: [ResultFormat.csvOption],
    details: """
      With no argument the statements come from standard input, which keeps values out of the
      process list. Results are printed after the commit: each as a table, or the last one as JSON
      or CSV, with blobs in hexadecimal.
      """, example: "coffer sql 'SELECT name FROM patients' --json"
  ) { invocation in
    let format = try ResultFormat(invocation)
    let script = try invocation.arguments.first.flatMap { $0 == "-" ? nil : $0 } ?? readScript()
    let results = try await invocation.withVault { vault in
      try await vault.write { try $0.run(script: script) }.filter { !$0.columnNames.isEmpty }
    }
    if format == .json, results.isEmpty { try Console.print("[]") }
    for (index, result) in (format == .table ? results : results.suffix(1)).enumerated() {
      if index > 0 { try Console.print("") }
      try format.print(result)
    }
  }

  private static func readScript() throws -> String {
    if isatty(STDIN_FILENO) == 1 { Console.note("Type the statements, then Ctrl-D.") }
    let limit = 1 << 30
    guard let bytes = try File.standardInput().readToEnd(limit: limit) else {
      throw CofferError(.invalidInput, "The input is over \(limit >> 20) MiB.", hint: "Split it.")
    }
    var text: [UInt8] = []
    guard TextEncoding.decode(bytes, into: { text.append($0) }) else {
      throw CofferError(
        .invalidInput, "Line \(1 + text.count { $0 == 10 }) of the input is not Unicode text.",
        hint: "Save it as UTF-8.")
    }
    return String(decoding: text, as: UTF8.self)
  }
}
