import Coffer

extension Option {
  static let about: Option = Option(
    name: "about", value: "WHOM", choices: About.allCases.map(\.rawValue),
    help: "Whom the data is about. Default: others.")
}

extension Verb {
  static let classify: Verb = Verb(
    name: "classify", summary: "Propose classes for a SQLite, CSV or JSON file.",
    arguments: [Argument(name: "FILE")], options: [.about],
    details:
      "It needs no vault, and prints reasons but never a value. A JSON record is named by its line.",
    example: "coffer classify shop.sqlite"
  ) { invocation in
    let proposals = try await Classifier().classify(
      fileAt: invocation.arguments[0],
      about: invocation.value(.about).flatMap(About.init) ?? .others)
    let rows = proposals.flatMap { proposal in
      let reasons = proposal.verdict.reasons
      return [[proposal.name, proposal.verdict.className, reasons.first ?? "nothing found"]]
        + reasons.dropFirst().map { ["", "", $0] }
    }
    try invocation.print(
      json: .array(proposals.map { .object([("name", .text($0.name))] + $0.verdict.jsonMembers) }),
      text: TextTable(header: ["name", "class", "findings"], rows: rows).text)
  }
}

extension Verdict {
  var className: String { isProhibited ? "prohibited" : classification.description }

  /// One line for each kind.
  var reasons: [String] {
    findings.map(\.kind).reduce(into: []) { if !$0.contains($1) { $0.append($1) } }.map {
      (kind: Finding.Kind) in
      let places = [Finding.Basis.value, .name, .declaration].compactMap { basis -> String? in
        let fields = findings.filter { $0.kind == kind && $0.basis == basis }.map {
          $0.field ?? "the whole"
        }
        return fields.isEmpty ? nil : "by \(basis.rawValue) in \(fields.joined(separator: ", "))"
      }
      return "\(kind): \(places.joined(separator: "; "))"
    }
  }

  var findingsJSON: JSON {
    .array(
      findings.map { finding in
        JSON([
          "kind": JSON(describing: finding.kind), "field": JSON(describing: finding.field),
          "by": .text(finding.basis.rawValue),
          "class": .text(finding.kind.classification?.description ?? "prohibited"),
        ])
      })
  }

  var jsonMembers: [(String, JSON)] { [("class", .text(className)), ("findings", findingsJSON)] }
}
