/// The class of one table of an import, and what in it that class would refuse.
struct ImportRuling {
  typealias Problem = (problem: String, wayOut: String)

  let policy: TablePolicy
  /// Nil if the class was given.
  let verdict: Verdict?
  let problems: [Problem]

  /// `floor` is the least that the classifier may choose.
  init(
    _ table: Name, profile: TableProfile, given: Classification?, floor: Classification? = nil,
    options: ImportOptions,
    placement: Placement, classifier: Classifier
  ) throws {
    let exceptions = try options.exceptions.filter { Name($0.key.table) == table }.flatMap {
      column, kinds in
      try kinds.map {
        try TablePolicy.Exception(
          kind: $0.description, column: Name(column.column), among: classifier.knownKinds)
      }
    }
    let dropped = options.dropped(from: table)
    func isExcused(_ finding: Finding) -> Bool {
      let column = Name(finding.field ?? "")
      return dropped.contains(column)
        || exceptions.contains { $0.kind == finding.kind.description && $0.column == column }
    }
    let found = profile.verdict(excusing: isExcused)
    let classification = given ?? max(found.classification, floor ?? .consumerGrade)
    problems = profile.proofs.filter { !isExcused($0) }.compactMap {
      Self.problem($0, in: table, classification)
    }
    policy = TablePolicy(
      name: table, compartment: try placement.compartment(for: table, classification, nil),
      retention: .forever,
      exceptions: exceptions.sorted { $0.description < $1.description })
    verdict = given == nil ? found : nil
  }

  static func refuse(_ problems: [Problem]) throws {
    guard !problems.isEmpty else { return }
    throw CofferError(
      .refused, "Nothing was imported: " + problems.map(\.problem).joined(separator: "; ") + ".",
      hint: "Use " + problems.map(\.wayOut).joined(separator: "; and ") + ".")
  }

  private static func problem(_ finding: Finding, in table: Name, _ classification: Classification)
    -> Problem?
  {
    let column = "\(table).\(finding.field ?? "")"
    let needed = finding.kind.classification
    guard needed.map({ $0 > classification }) ?? true else { return nil }
    let raising = needed.map { "--class \(table)=\($0), " } ?? ""
    return (
      "\(column) holds \(finding.kind) data, which is \(needed.map { "\($0), not \(classification)" } ?? "never stored")",
      "\(raising)--drop-column \(column), or if it is something else --allow \(column)=\(finding.kind)"
    )
  }
}

extension ImportOptions {
  func dropped(from table: Name) -> Set<Name> {
    Set(droppedColumns.filter { Name($0.table) == table }.map { Name($0.column) })
  }

  func classification(of table: Name, orElse other: Classification? = nil) -> Classification? {
    classifications.filter { Name($0.key) == table }.values.max() ?? other ?? defaultClassification
  }

  /// A misspelt name would let in what was meant to stay out.
  func requireTables(among names: [Name]) throws {
    for table in Array(classifications.keys)
      + (Array(droppedColumns) + exceptions.keys).map(\.table) where !names.contains(Name(table))
    {
      throw CofferError(
        .notFound, "The import has no table \(table).",
        hint: table.suggestion(from: names.map(\.description)))
    }
  }

  func requireColumns(of table: Name, among names: [String]) throws {
    for column in Array(droppedColumns) + exceptions.keys
    where Name(column.table) == table && !names.contains(where: { Name($0) == Name(column.column) })
    {
      throw CofferError(
        .notFound, "Table \(column.table) has no column \(column.column).",
        hint: column.column.suggestion(from: names))
    }
  }
}
