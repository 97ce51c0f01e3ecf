/// Streams a text file into one table, inside one transaction.
struct RowImport: Sendable {
  let input: TextInput
  let table: Name
  let options: ImportOptions
  /// Nil if the table exists.
  let plan: NewTablePlan?

  func run(in transaction: Transaction) throws -> (table: ImportedTable, notices: [Notice]) {
    guard let plan else { return try copyRows(in: transaction) }
    let editor = try SchemaEditor(transaction)
    try editor.run(SQLText(plan.definition)) { _ in plan.policy }
    try editor.prepareForWrites()
    let (imported, notices) = try copyRows(in: transaction)
    return (imported, notices + (try editor.finish()))
  }

  private func copyRows(in transaction: Transaction) throws -> (ImportedTable, [Notice]) {
    let db = Writer(transaction)
    let appender = try Appender(to: table.description, in: db)
    let shape = try appender.shape()
    guard let policy = try transaction.withConnection({ $0.schema.policy(of: table) }) else {
      throw CofferError(
        .invalidInput, "\(table) is a view, or belongs to a virtual table.", hint: "Name a table.")
    }
    if plan == nil { try requireFit(policy) }
    // A row may refer to one further down the file.
    if !appender.isSealing { try db.execute("PRAGMA defer_foreign_keys = ON") }
    var rows = try locating(input.path) {
      try TextRows(input, format: options.format) { Self.column($0, of: shape) != nil }
    }
    var readings: [ColumnReading?] = []
    var fileMark: TextFormat.DecimalMark? = rows.separator == UInt8(ascii: ",") ? .point : nil
    var count = 0
    try locating(input.path) {
      try match(rows.columns, to: shape, in: &readings)
      while let row = try rows.next() {
        try locating("Line \(row.line)") {
          try match(rows.columns, to: shape, in: &readings)
          try appender.add(
            fields(of: row, readings: readings, names: rows.columns, fileMark: &fileMark))
        }
        count += 1
        if count % 2_000 == 0 {
          options.progress?(WorkProgress("Importing \(table)", count, .rows))
        }
      }
    }
    try appender.finish()
    if plan == nil { try options.requireColumns(of: table, among: rows.columns) }
    let notes =
      rows.notes
      + (rows.hasGuessedEncoding ? ["The file is not UTF-8, and was read as Windows-1252."] : [])
    let imported = ImportedTable(
      name: policy.name.description, compartment: policy.compartment, rowCount: count,
      verdict: plan?.verdict, isSealed: appender.isSealing)
    return (imported, notes.map { Notice(.importGuess, $0) })
  }

  private func fields(
    of row: TextRows.Row, readings: [ColumnReading?], names: [String],
    fileMark: inout TextFormat.DecimalMark?
  ) throws -> RecordSQL.Fields {
    try row.cells.compactMap { index, cell in
      guard let reading = readings[index] else {
        guard names[index].isEmpty, case .plain = cell else { return nil }
        throw CofferError(
          .invalidInput, "Column \(index + 1) has a value, and no name in the header.")
      }
      return (reading.column.name.description, try reading.value(of: cell, fileMark: &fileMark))
    }
  }

  /// Finds the table's column for each of the file's that has none yet.
  private func match(_ names: [String], to shape: TableShape, in readings: inout [ColumnReading?])
    throws
  {
    for index in readings.count..<names.count {
      if let plan {
        guard index < plan.columns.count else {
          throw CofferError(.busy, "The file changed during the import.")
        }
        readings.append(
          plan.columns[index].flatMap { name, mark in
            shape[name].map { ColumnReading($0, mark: mark, isInferred: true) }
          })
      } else if names[index].isEmpty || options.dropped(from: table).contains(Name(names[index])) {
        readings.append(nil)
      } else if let column = Self.column(names[index], of: shape),
        !readings.contains(where: { $0?.column.name == column.name })
      {
        readings.append(ColumnReading(column, mark: options.format.decimalMark, isInferred: false))
      } else {
        throw Self.noColumn(
          for: names[index], at: index, in: shape,
          isHeader: names.contains { Self.column($0, of: shape) != nil })
      }
    }
  }

  private static func column(_ header: String, of shape: TableShape) -> TableShape.Column? {
    let loose = String(header.trimmed.map { " -".contains($0) ? "_" : $0 })
    return shape[Name(header)] ?? shape.lookup.index(of: loose).map { shape.columns[$0] }
  }

  /// If no name is a column's, the row may be data, and is not repeated.
  private static func noColumn(
    for header: String, at index: Int, in shape: TableShape, isHeader: Bool
  ) -> CofferError {
    let names = shape.columns.map(\.name.description)
    guard isHeader else {
      return CofferError(
        .invalidInput, "The file names no column of \(shape.name).",
        hint: "It needs a header with some of: \(names.joined(separator: ", ")). "
          + CSVBody.headerHint)
    }
    return CofferError(
      .invalidInput, "Table \(shape.name) has no column left for \(Classifier.masking(header)).",
      hint: header.suggestion(from: names)
        + " To leave it out, use --drop-column \(shape.name).\(Classifier.masking(header)).")
  }

  private func requireFit(_ policy: TablePolicy) throws {
    let asked = options.classifications.values.max()
    let actual = policy.compartment.classification
    guard asked ?? actual == actual, options.exceptions.isEmpty else {
      throw CofferError(
        .refused,
        "Table \(table) exists, and is \(actual). An import does not change its class or its rules.",
        hint: "Change them in a migration.", table: table.description)
    }
  }
}
