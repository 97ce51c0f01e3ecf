import Coffer

extension Verb {
  private static let tableClass: Option = Option(
    name: "class", value: "TABLE=CLASS", isRepeatable: true,
    help: "The class of one table. Repeat it for others.")
  private static let dropColumn: Option = Option(
    name: "drop-column", value: "TABLE.COLUMN", isRepeatable: true, help: "Leave a column out.")
  private static let allow: Option = Option(
    name: "allow", value: "TABLE.COLUMN=KIND", isRepeatable: true,
    help: "Turn off one detector, such as card-number, for one column.")
  private static let keepOrphans: Option = Option(
    name: "keep-orphans", help: "Take rows whose foreign key has no parent row.")

  static let `import`: Verb = Verb(
    name: "import", summary: "Copy a SQLite database into the vault.",
    arguments: [Argument(name: "FILE")],
    options: [tableClass, .defaultClass, dropColumn, allow, keepOrphans],
    details: """
      All of it comes in, or nothing does. The source is never changed. Tables that are given no class
      are classified, and the reasons printed.
      """,
    example: "coffer import shop.sqlite --class customers=sensitive --default-class consumer-grade"
  ) { invocation in
    let path = invocation.arguments[0]
    var options = ImportOptions(
      classifications: try classifications(in: invocation),
      defaultClassification: invocation.value(.defaultClass).flatMap(Classification.init))
    options.droppedColumns = Set(
      try invocation.values(dropColumn).map { try column($0, in: invocation) })
    for pair in invocation.values(allow) {
      guard let split = pair.lastIndex(of: "=") else {
        throw invocation.mistake("--allow takes TABLE.COLUMN=KIND.")
      }
      options.exceptions[try column(String(pair[..<split]), in: invocation), default: []].insert(
        String(pair[split...].dropFirst()))
    }
    options.keepsOrphans = invocation.has(keepOrphans)
    options.progress = { Console.progress("\($0): \(counted($1, "row"))") }
    let tables = try await invocation.withVault {
      try await $0.importDatabase(at: path, options: options)
    }
    Console.progress("")

    let total = tables.reduce(0) { $0 + $1.rowCount }
    let members = tables.map {
      JSON.object(
        [("name", .text($0.name))] + $0.compartment.jsonMembers + [
          ("rows", JSON($0.rowCount)), ("findings", $0.verdict?.findingsJSON ?? .null),
        ])
    }
    let rows = tables.map {
      [
        $0.name, "\($0.compartment.classification)", "\($0.compartment.protection)",
        "\($0.rowCount)", $0.verdict.map { $0.reasons.first ?? "nothing found" } ?? "given",
      ]
    }
    try invocation.print(
      json: JSON(["tables": .array(members), "rows": JSON(total)]),
      text: TextTable(
        header: ["table", "class", "protection", "rows", "why"], rows: rows, numeric: [3]
      )
      .text
        + "\n\nImported \(counted(total, "row")) into \(counted(tables.count, "table")).")
    Console.note(
      "note: \(path.escapingControls) is still there, unencrypted. Remove it when you no longer need it."
    )
  }

  private static func column(_ text: String, in invocation: Invocation) throws
    -> ImportOptions.Column
  {
    let parts = text.split(separator: ".", maxSplits: 1)
    guard parts.count == 2 else { throw invocation.mistake("Name a column as TABLE.COLUMN.") }
    return ImportOptions.Column(table: String(parts[0]), column: String(parts[1]))
  }

  private static func classifications(in invocation: Invocation) throws -> [String: Classification]
  {
    var classes: [String: Classification] = [:]
    for pair in invocation.values(tableClass) {
      guard let split = pair.lastIndex(of: "="), split != pair.startIndex else {
        throw invocation.mistake("--class takes TABLE=CLASS.")
      }
      let (table, name) = (String(pair[..<split]), String(pair[split...].dropFirst()))
      guard let classification = Classification(rawValue: name) else {
        throw UsageError(
          message: "\(name) is not a class.",
          hint: name.suggestion(from: Option.defaultClass.choices))
      }
      guard classes.allSatisfy({ $0.folded != table.folded || $1 == classification }) else {
        throw invocation.mistake("\(table) is given two classes.")
      }
      classes[table] = classification
    }
    return classes
  }
}
