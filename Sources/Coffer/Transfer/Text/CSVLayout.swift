/// Finds the separator of a CSV file, and its header under any title, from its first rows.
struct CSVLayout {
  private static let sampleRows: Int = 40

  let separator: UInt8
  private let rows: [CSVReader.Row]
  /// The commonest number of cells.
  private let width: Int
  private let agreement: Int

  /// Takes the separator that makes the most rows the same width; then one that splits the first
  /// row so too, then the one that makes them widest.
  init(_ source: TextSource, separator given: UInt8? = nil, fromLine first: Int = 1) {
    let trials = (given.map { [$0] } ?? Array(",;\t|".utf8)).map {
      CSVLayout(source.sample, splitting: $0, fromLine: first)
    }
    self = trials.max { $0.merit < $1.merit } ?? trials[0]
  }

  private var merit: (Int, Int, Int) {
    (agreement, rows.first?.cells.count == width ? 1 : 0, width)
  }

  private init(_ sample: TextSource, splitting separator: UInt8, fromLine first: Int) {
    var reader = CSVReader(sample, separator: separator, isStrict: false)
    var rows: [CSVReader.Row] = []
    while rows.count < Self.sampleRows, let row = try? reader.next() {
      if row.line >= first { rows.append(row) }
    }
    let widths = Dictionary(grouping: rows.map(\.cells.count).filter { $0 > 1 }) { $0 }
    let best = widths.max { ($0.value.count, $0.key) < ($1.value.count, $1.key) }
    self.separator = separator
    self.rows = rows
    width = best?.key ?? 1
    agreement = best?.value.count ?? 0
  }

  /// A guess, for a reader that also looks at what is above it. A title has few cells, even where
  /// a spreadsheet has padded it to the full width.
  var likelyHeaderLine: Int {
    let needed = (rows.map(\.filledCount).max() ?? 0) / 2 + 1
    return rows.first { $0.filledCount >= needed && $0.cells.count >= width }?.line ?? 1
  }

  /// For an import, which passes over only what is surely no header and no data: comments, and
  /// lines of one cell above a body of several.
  func headerLine(isColumn: (String) -> Bool) -> Int {
    let named = rows.first { row in
      row.filledCount > 0 && row.cells.allSatisfy { CSVReader.Row.isBlank($0) || isColumn($0) }
    }
    let titles = rows.prefix {
      $0.filledCount <= 1 || $0.cells[0].hasPrefix("# ") || $0.cells[0].hasPrefix("sep=")
    }
    if let named, named.filledCount > 1 || named.line == rows.first?.line,
      named.cells.count >= width
    {
      return named.line
    }
    let body = rows.dropFirst(titles.count)
    guard let header = body.first, body.count >= 2,
      body.count(where: { $0.cells.count == header.cells.count }) * 2 > body.count,
      header.cells.allSatisfy({ Numeral($0.trimmed, mark: .point) == nil })
    else { return rows.first?.line ?? 1 }
    return header.line
  }
}
