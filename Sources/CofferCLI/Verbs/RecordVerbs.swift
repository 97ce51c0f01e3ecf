import Coffer
import FoundationEssentials

extension Verb {

  private static let recordClass: Option = Option(
    name: "class", value: "CLASS", choices: Option.defaultClass.choices,
    help: "Keep it at this class or above.")
  private static let collectionAndID: [Argument] = [
    Argument(name: "COLLECTION"), Argument(name: "ID"),
  ]

  static let recordPut: Verb = Verb(
    name: "record put", summary: "Classify a JSON record from standard input, and store it.",
    arguments: [Argument(name: "COLLECTION"), Argument(name: "ID", isOptional: true)],
    options: [.about, .retain, .subject, recordClass],
    details:
      "It prints the id, which is a new UUID unless one is given. An update keeps the options that it omits.\nA highly sensitive record needs --retain. One with a --subject is at least sensitive, unless it is --about owner.",
    example: "echo '{\"email\": \"a@example.org\"}' | coffer record put contacts --retain 90d"
  ) { invocation in
    var options = try invocation.recordOptions()
    options.classification = invocation.value(recordClass).flatMap(Classification.init)

    let json = try Console.readInput(limit: Records.sizeLimit, asking: "Type the record")
    let receipt = try await invocation.withVault { vault in
      try await vault.records.put(
        json: json, in: invocation.arguments[0], id: invocation.arguments.dropFirst().first,
        options: options)
    }
    try invocation.print(
      json: .object(
        [("collection", .text(invocation.arguments[0])), ("id", .text(receipt.id))]
          + receipt.verdict.jsonMembers),
      text: receipt.id.escapingControls)
    guard !invocation.has(.json) else { return }
    let reason = receipt.verdict.reasons.first.map { " (\($0))" } ?? ""
    Console.note("Stored as \(receipt.verdict.classification)\(reason).".escapingControls)
  }

  static let recordGet: Verb = Verb(
    name: "record get", summary: "Print a record.", arguments: collectionAndID,
    details: "It exits 1 if there is no such record, and 4 if it may be in a closed compartment.",
    example: "coffer record get contacts 17"
  ) { invocation in
    let record = try await invocation.withVault {
      try await $0.records.get(id: invocation.arguments[1], in: invocation.arguments[0])
    }
    guard let record else { throw noSuchRecord(invocation) }
    try Console.print(record.json)
  }

  static let recordList: Verb = Verb(
    name: "record list", summary: "List a collection's records.",
    arguments: [Argument(name: "COLLECTION")],
    details:
      "While a compartment that may have more is closed, the listing says that it is partial.",
    example: "coffer record list contacts --json"
  ) { invocation in
    let rows = try await invocation.withVault { try await $0.records.list(invocation.arguments[0]) }
    let objects = try rows.records.map { record in
      JSON([
        "id": .text(record.id), "class": JSON(describing: record.classification),
        "expires": JSON(describing: record.expiry?.formatted(.iso8601)),
        "record": JSON(verbatim: try JSONText(parsing: Array(record.json.utf8), isStored: true)),
      ])
    }
    let lines = rows.records.map {
      [
        Classifier.masking($0.id), $0.classification.description,
        $0.expiry?.formatted(.iso8601) ?? "never",
      ]
    }
    try invocation.print(
      json: JSON(["records": .array(objects), "partial": .bool(rows.isPartial)]),
      text: TextTable(header: ["id", "class", "expires"], rows: lines).text)
    if rows.isPartial {
      Console.note(
        "note: This listing is partial: the collection may have more in a locked compartment.")
    }
  }

  static let recordDelete: Verb = Verb(
    name: "record delete", summary: "Delete a record.", arguments: collectionAndID,
    example: "coffer record delete contacts 17"
  ) { invocation in
    let wasThere = try await invocation.withVault {
      try await $0.records.delete(id: invocation.arguments[1], in: invocation.arguments[0])
    }
    guard wasThere else { throw noSuchRecord(invocation) }
    try invocation.print(json: JSON(["deleted": JSON(1)]), text: "Deleted.")
  }

  private static func noSuchRecord(_ invocation: Invocation) -> CofferError {
    CofferError(.notFound, "Collection \(invocation.arguments[0]) has no record with that id.")
  }

}
