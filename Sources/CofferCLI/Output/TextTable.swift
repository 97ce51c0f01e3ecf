/// Rows in aligned columns, for a person to read.
struct TextTable {
  /// One long value must not push every row's other columns off the screen.
  private static let widestPadding: Int = 60

  let header: [String]
  let rows: [[String]]
  /// The columns that are aligned on the right.
  var numeric: Set<Int> = []

  var text: String {
    let lines = ([header] + rows).map { $0.map(\.escapingControls) }
    let widths = header.indices.map { column in
      min(Self.widestPadding, lines.map { $0[column].displayWidth }.max() ?? 0)
    }
    let rule = widths.map { String(repeating: "-", count: $0) }
    return ([lines[0], rule] + lines.dropFirst()).map { cells in
      cells.enumerated().map { column, cell in
        let isNumeric = numeric.contains(column)
        return column == cells.count - 1 && !isNumeric
          ? cell : cell.padded(to: widths[column], onLeft: isNumeric)
      }.joined(separator: "  ")
    }.joined(separator: "\n")
  }
}
