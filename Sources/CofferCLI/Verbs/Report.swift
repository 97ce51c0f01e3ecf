import Coffer
import FoundationEssentials

extension Verb {
  private static let html: Option = Option(
    name: "html", help: "Print one self-contained HTML page.")

  static let report: Verb = Verb(
    name: "report", summary: "List every table and collection with its rules.",
    arguments: [Argument(name: "FILE", isOptional: true)], options: [html, .force],
    details: """
      It shows class, protection, retention, rows, exceptions and warnings, and no stored value. It
      goes to standard output, or to FILE; a name that ends in .html or .json implies that form.
      """, example: "coffer report --html > inventory.html"
  ) { invocation in
    let path = invocation.arguments.first.flatMap { $0 == "-" ? nil : $0 }
    let isHTML = invocation.has(html) || path?.folded.hasSuffix(".html") == true
    let isJSON = invocation.has(.json) || path?.folded.hasSuffix(".json") == true
    guard !isHTML || !isJSON else {
      throw invocation.mistake("Choose HTML or --json, not both.")
    }
    try path.map { try OutputFile.requireFree($0, replacing: invocation.has(.force)) }

    let inventory = try await invocation.withVault { try await $0.inventory() }
    let text =
      isHTML
      ? inventory.html : (isJSON ? inventory.json.text : inventory.text) + "\n"
    if let path {
      let output = try OutputFile(path, replacing: invocation.has(.force))
      try output.write(Array(text.utf8))
      try output.finish()
    } else {
      try Console.write(text)
    }
  }
}

extension Inventory {
  fileprivate var json: JSON {
    func objects(collections: Bool) -> JSON {
      .array(
        items.filter { $0.isCollection == collections }.map { item in
          .object(
            [("name", .text(item.name))] + item.compartment.jsonMembers + [
              ("retention", JSON(describing: item.retention)),
              ("rows", item.rowCount.map(JSON.init) ?? .null),
              ("subjects", JSON(texts: item.subjects)),
              ("exceptions", JSON(texts: item.exceptions)),
              ("warnings", JSON(texts: item.warnings)),
            ])
        })
    }
    return JSON([
      "time": .text(time.formatted(.iso8601)), "tables": objects(collections: false),
      "collections": objects(collections: true), "warnings": JSON(texts: warnings),
    ])
  }

  fileprivate var text: String {
    let rows = items.map { item in
      [
        item.name + (item.isCollection ? " (records)" : ""), "\(item.compartment.classification)",
        "\(item.compartment.protection)", item.retention ?? "not stated",
        item.rowCount.map(String.init) ?? "closed",
        item.subjects.joined(separator: ", "),
      ]
    }
    let lists = [
      ("Exceptions", items.flatMap { item in item.exceptions.map { "\(item.name): \($0)" } }),
      (
        "Warnings", warnings + items.flatMap { item in item.warnings.map { "\(item.name): \($0)" } }
      ),
    ]
    let table = TextTable(
      header: ["name", "class", "protection", "retention", "rows", "subject"], rows: rows,
      numeric: [4])
    return lists.filter { !$1.isEmpty }.reduce(table.text) { text, list in
      text + "\n\n\(list.0):" + list.1.map { "\n  " + $0.escapingControls }.joined()
    }
  }
}
