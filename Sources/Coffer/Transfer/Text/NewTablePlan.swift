/// The table for a text file that has none yet, from a first reading of the whole file.
struct NewTablePlan: Sendable {
  let definition: String
  let policy: TablePolicy
  /// Why the classifier chose its class; nil if the class was given.
  let verdict: Verdict?
  /// For each of the file's columns; nil for one that is left out.
  private(set) var columns: [(name: Name, mark: TextFormat.DecimalMark)?] = []

  init(
    _ input: TextInput, table: Name, options: ImportOptions, placement: Placement,
    classifier: Classifier
  ) throws {
    var rows = try TextRows(input, format: options.format)
    var types = TypeInference(mark: options.format.decimalMark, separator: rows.separator)
    let given = options.classification(of: table)
    var profile = TableProfile(
      table: table.description, columns: rows.columns, classifier: classifier,
      classifies: given == nil)
    try Self.requireNames(
      rows.columns, isCSV: rows.separator != nil, classifier: classifier,
      isTold: options.format.headerLine != nil)
    var known = rows.columns.count
    var count = 0
    while let row = try rows.next() {
      if rows.columns.count > known {
        try Self.requireNames(
          Array(rows.columns[known...]), isCSV: false, classifier: classifier, isTold: false)
        profile.extend(to: rows.columns)
        known = rows.columns.count
      }
      types.add(row)
      count += 1
      if count % 2_000 == 0 { options.progress?(WorkProgress("Reading", count, .rows)) }
      for (column, cell) in row.cells {
        switch cell {
        case .null: break
        case .plain(let text), .text(let text), .number(let text):
          profile.add(text, column: column)
        }
      }
    }
    try options.requireColumns(of: table, among: rows.columns)
    let dropped = options.dropped(from: table)
    var parts: [String] = []
    for (index, header) in rows.columns.enumerated() {
      let name = Name(header.isEmpty ? "column_\(index + 1)" : header)
      guard !dropped.contains(name), !header.isEmpty || types.hasValue(index) else {
        columns.append(nil)
        continue
      }
      let (type, mark) = try types.column(index, named: name.description)
      columns.append((name, mark))
      parts.append("\(name.quoted) \(type)".trimmed)
    }
    guard !parts.isEmpty else {
      throw CofferError(.invalidInput, "The file has no columns to make a table of.")
    }
    definition = "CREATE TABLE \(table.quoted) (\(parts.joined(separator: ", ")))"
    let ruling = try ImportRuling(
      table, profile: profile, given: given, options: options, placement: placement,
      classifier: classifier)
    try ImportRuling.refuse(ruling.problems)
    policy = ruling.policy
    verdict = ruling.verdict
  }

  /// The schema is not secret, so data must not become the names of columns.
  private static func requireNames(
    _ names: [String], isCSV: Bool, classifier: Classifier, isTold: Bool
  ) throws {
    let looksLikeData = names.contains {
      !classifier.kinds(in: $0).isEmpty || isCSV && !isTold && Numeral($0, mark: .point) != nil
    }
    guard looksLikeData else { return }
    throw CofferError(
      .invalidInput,
      isCSV
        ? "The first row looks like data, not like a header."
        : "A key looks like data, not like a column's name.",
      hint: isCSV
        ? "Add a header, or give its line with --header-line."
        : "Import the file as records, with --collection.")
  }
}
