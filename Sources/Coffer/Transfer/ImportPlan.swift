/// Where each table of an import goes, and what is left out. It is settled before anything is
/// written, so that a refused value never reaches a file.
struct ImportPlan: Sendable {
  struct Table: Sendable {
    let source: Catalog.Object
    let policy: TablePolicy
    let dropped: Set<Name>
    /// Why the classifier chose its class; nil if the class was given.
    let verdict: Verdict?
  }

  private let source: SourceDatabase
  private let options: ImportOptions
  private let classifier: Classifier
  /// Virtual tables come after the tables that they may show.
  private(set) var tables: [Table] = []

  init(
    _ source: SourceDatabase, options: ImportOptions, placement: Placement, classifier: Classifier
  ) throws {
    (self.source, self.options, self.classifier) = (source, options, classifier)
    try checkNames()
    var problems: [(problem: String, wayOut: String)] = []
    for table in source.tables.filter({ !$0.isVirtualTable })
      + source.tables.filter(\.isVirtualTable)
    {
      let dropped = Set(
        options.droppedColumns.filter { Name($0.table) == table.name }.map { Name($0.column) })
      let exceptions = try options.exceptions.filter { Name($0.key.table) == table.name }.flatMap {
        column, kinds in
        try kinds.map {
          try TablePolicy.Exception(
            kind: $0, column: Name(column.column), among: classifier.knownKinds)
        }
      }
      if let content = tables.first(where: { $0.source.name == table.contentTable }),
        content.breaks(table)
      {
        throw CofferError(
          .refused, "The full-text index \(table.name) holds the words of a dropped column.",
          hint: "Remove the index from a copy of the source.")
      }
      func isExcused(_ finding: Finding) -> Bool {
        exceptions.contains {
          $0.kind == finding.kind.description && $0.column == Name(finding.field ?? "")
        }
      }
      let given = givenClass(of: table)
      let profile = try source.profile(
        of: table.name, dropping: dropped, classifier: classifier, classifies: given == nil)
      let verdict = profile.verdict(excusing: isExcused)
      // An index that keeps no text cannot be read, and may hold the words of any table.
      let unseen = table.isContentless ? tables.map(\.policy.compartment.classification).max() : nil
      let classification = given ?? max(verdict.classification, unseen ?? .consumerGrade)
      problems += profile.proofs.filter { !isExcused($0) }.compactMap {
        Self.problem($0, in: table.name, classification)
      }
      let policy = TablePolicy(
        name: table.name,
        compartment: try placement.compartment(for: table.name, classification, nil),
        retention: .forever, exceptions: exceptions.sorted { $0.description < $1.description })
      tables.append(
        Table(
          source: table, policy: policy, dropped: dropped, verdict: given == nil ? verdict : nil))
    }
    guard problems.isEmpty else {
      throw CofferError(
        .refused, "Nothing was imported: " + problems.map(\.problem).joined(separator: "; ") + ".",
        hint: "Use " + problems.map(\.wayOut).joined(separator: "; and ") + ".")
    }
  }

  /// A full-text index goes with the table whose words it holds.
  private func givenClass(of table: Catalog.Object) -> Classification? {
    options.classifications.filter { Name($0.key) == table.name }.values.max()
      ?? tables.first { $0.source.name == table.contentTable }?.policy.compartment.classification
      ?? options.defaultClassification
  }

  private static func problem(_ finding: Finding, in table: Name, _ classification: Classification)
    -> (problem: String, wayOut: String)?
  {
    let (column, needed) = ("\(table).\(finding.field ?? "")", finding.kind.classification)
    guard needed.map({ $0 > classification }) ?? true else { return nil }
    let raising = needed.map { "--class \(table)=\($0), " } ?? ""
    return (
      "\(column) holds \(finding.kind) data, which is \(needed.map { "\($0), not \(classification)" } ?? "never stored")",
      "\(raising)--drop-column \(column), or if it is something else --allow \(column)=\(finding.kind)"
    )
  }

  private func checkNames() throws {
    let columns = Array(options.droppedColumns) + options.exceptions.keys
    let names = source.tables.map(\.name)
    for table in Array(options.classifications.keys) + columns.map(\.table)
    where !names.contains(Name(table)) {
      throw CofferError(
        .notFound, "\(source.path) has no table \(table).",
        hint: table.suggestion(from: names.map(\.description)))
    }
    for column in columns {
      let shape = try source.reading { try TableShape(Name(column.table), on: source.connection) }
      guard shape[Name(column.column)] == nil else { continue }
      throw CofferError(
        .notFound, "Table \(column.table) has no column \(column.column).",
        hint: column.column.suggestion(from: shape.columns.map(\.name.description)))
    }
  }
}

extension ImportPlan.Table {
  /// Its definition without the dropped columns, as SQLite's own `DROP COLUMN` leaves it.
  func definition() throws -> SQLText {
    guard !dropped.isEmpty else { return SQLText(source.sql ?? "") }
    let scratch = try Connection.inMemory()
    try scratch.run("PRAGMA foreign_keys = OFF")
    try scratch.run(source.sql ?? "")
    for column in dropped {
      do {
        try scratch.run("ALTER TABLE \(source.name.quoted) DROP COLUMN \(column.quoted)")
      } catch var error as CofferError {
        error.hint =
          "A key or a constraint needs \(column). Remove it from a copy of the source instead."
        throw error
      }
    }
    return SQLText(
      try scratch.value(String.self, "SELECT sql FROM sqlite_schema WHERE type = 'table'") ?? "")
  }

  /// Whether an index, view or trigger uses a dropped column.
  func breaks(_ object: Catalog.Object) -> Bool {
    let names = dropped.isEmpty ? [] : SQLText(object.sql ?? "").names
    return names.contains(source.name) && !names.isDisjoint(with: dropped)
  }
}
