extension Vault {
  /// Streams a CSV, TSV, JSON or JSON Lines file into a table: every row, or none.
  ///
  /// ```swift
  /// try await vault.importRows(from: "patients.csv", into: "patients")
  /// ```
  ///
  /// Cells go to columns by name. A table that is absent is made, with types that lose no digit. One
  /// that is `complete-unless-open` and closed gets the rows as sealed appends. `-` is standard input.
  @discardableResult
  public func importRows(
    from path: String, into table: String, options: ImportOptions = ImportOptions()
  ) async throws -> ImportedTable {
    let name = Name(table)
    let placement = placement
    let classifier = configuration.classifier
    try options.requireTables(among: [name])
    let exists = Schema(try await scheduler.catalog())[name] != nil
    guard exists || store.layout.isUnlocked else {
      throw CofferError(
        .locked, "The vault has no table \(table), and making one needs it unlocked.",
        hint: "Unlock the vault first.")
    }
    let plan = try await scheduler.workers.run { [store] in
      try store.directory.requireOutside(path)
      guard !exists else { return nil as NewTablePlan? }
      return try store.audit.countingRefusal {
        try locating(path) {
          try NewTablePlan(
            path, table: name, options: options, placement: placement, classifier: classifier)
        }
      }
    }
    let job = RowImport(path: path, table: name, options: options, plan: plan)
    let (imported, notices) = try await scheduler.run(
      plan.map { .schemaChange(using: [$0.policy.compartment]) } ?? .write
    ) { transaction in
      // The passphrase may have been removed since the plan was made.
      if let home = plan?.policy.compartment {
        _ = try placement.compartment(for: name, home.classification, nil)
      }
      return try job.run(in: transaction)
    }
    for notice in notices { configuration.onNotice(notice) }
    return imported
  }

  /// Streams such a file into a collection, each row or object as a record that is classified by
  /// itself: all of them, or none. Returns how many there are of each class.
  ///
  /// `idField` names the member that is each record's id. Without it each gets a new UUID.
  @discardableResult
  public func importRecords(
    from path: String, into collection: String, idField: String? = nil,
    options: RecordOptions = RecordOptions(),
    format: TextFormat = TextFormat()
  ) async throws -> [Classification: Int] {
    guard path != "-", try FileSystem.kind(of: path) != .other else {
      throw CofferError(
        .invalidInput, "Importing records takes a file that can be read twice, not a pipe.")
    }
    try store.directory.requireOutside(path)
    let job = RecordImport(
      path: path, idField: idField, format: format,
      maker: records.maker(for: collection, options: options))
    return try await records.write(to: collection) { try job.run(in: $0) }
  }
}

private struct RecordImport: Sendable {
  let path: String
  let idField: String?
  let format: TextFormat
  let maker: RecordPut.Maker

  func run(in transaction: Transaction) throws -> (
    result: [Classification: Int], left: Set<Compartment>
  ) {
    try locating(path) {
      var rows = try TextRows(path, format: format)
      var counts: [Classification: Int] = [:]
      var left: Set<Compartment> = []
      while let (record, line) = try rows.nextRecord() {
        try locating("Line \(line)") {
          let put = try maker.put(
            record, id: idField.map { try id(of: record, field: $0) }, declared: nil)
          let outcome = try transaction.withConnection(put.run)
          counts[outcome.verdict.classification, default: 0] += 1
          left.formUnion(outcome.left)
        }
      }
      return (counts, left)
    }
  }

  private func id(of record: JSON, field: String) throws -> String {
    if case .object(let members) = record {
      switch members.first(where: { $0.0 == field })?.1 {
      case .text(let id), .number(let id): return id
      default: break
      }
    }
    throw CofferError(.invalidInput, "The record has no \(field) to be its id.")
  }
}
