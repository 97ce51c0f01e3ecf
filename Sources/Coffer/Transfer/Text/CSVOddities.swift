/// Finds the rows that a spreadsheet has beside its data: a second header, units, and totals.
enum CSVOddities {
  private static let totals: Set<String> = [
    "total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale",
  ]

  /// Whether `header` names groups of columns, and `next` the columns.
  static func isGroupHeader(_ header: [String], above next: CSVReader.Row) -> Bool {
    next.filledCount == next.cells.count && !next.cells.contains(where: isNumber)
      && zip(header, next.cells).dropFirst().contains { name, _ in name.isEmpty }
  }

  /// Whether the first of `rows` has no number at all, and words above a column of numbers.
  static func startWithUnits(_ rows: [CSVReader.Row]) -> Bool {
    guard rows.count > 2, !rows[0].cells.contains(where: isNumber) else { return false }
    return rows[0].cells.indices.contains { column in
      !CSVReader.Row.isBlank(rows[0].cells[column])
        && rows.dropFirst().allSatisfy { $0.cells.dropFirst(column).first.map(isNumber) == true }
    }
  }

  static func isTotal(_ row: CSVReader.Row) -> Bool {
    row.cells.first { !CSVReader.Row.isBlank($0) }.map {
      totals.contains(String($0.trimmed.folded.prefix { $0 != ":" }))
    } == true
  }

  private static func isNumber(_ cell: String) -> Bool {
    TextFormat.DecimalMark.allCases.contains { Numeral(cell.trimmed, mark: $0) != nil }
  }
}
