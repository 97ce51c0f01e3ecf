/// Streams the rows of a CSV or TSV file. It finds the separator, and the header under any title.
struct CSVReader {
  static let cellLimit: Int = 64 << 20
  private static let sampleRows: Int = 40

  private var source: TextSource
  private var separator: UInt8
  /// The rows above the header.
  private(set) var preamble: [[String]] = []
  private(set) var header: [String] = []

  init(_ source: TextSource) throws {
    // The separator that makes the most rows the same width; then the one that makes them widest.
    let trials = ",;\t|".utf8.map { separator in
      var trial = CSVReader(source: source.sample, separator: separator)
      let rows = (0..<Self.sampleRows).compactMap { _ in try? trial.next() }
      let widths = Dictionary(grouping: rows.map(\.count).filter { $0 > 1 }) { $0 }
      let best = widths.max { ($0.value.count, $0.key) < ($1.value.count, $1.key) }
      return (
        separator: separator, rows: rows, agreement: best?.value.count ?? 0, width: best?.key ?? 1
      )
    }
    let best = trials.max { ($0.agreement, $0.width) < ($1.agreement, $1.width) } ?? trials[0]
    self.init(source: source, separator: best.separator)

    // A title has few cells, even where a spreadsheet has padded it to the full width.
    let filled = best.rows.map { $0.count { !$0.trimmed.isEmpty } }
    let needed = (filled.max() ?? 0) / 2 + 1
    let titles = filled.indices.first { filled[$0] >= needed && best.rows[$0].count >= best.width }
    for _ in 0..<(titles ?? 0) { preamble.append(try next() ?? []) }
    header = try next()?.map(\.trimmed) ?? []
  }

  private init(source: TextSource, separator: UInt8) {
    (self.source, self.separator) = (source, separator)
  }

  /// The next row that is not empty.
  mutating func next() throws -> [String]? {
    while try source.peek() != nil {
      var cells: [String] = []
      var hasMore = true
      while hasMore { cells.append(TextSource.string(try cell(hasMore: &hasMore))) }
      if cells.contains(where: { !$0.trimmed.isEmpty && $0 != "\u{1A}" }) { return cells }
    }
    return nil
  }

  private mutating func cell(hasMore: inout Bool) throws -> [UInt8] {
    let (quote, line) = (UInt8(ascii: "\""), source.line)
    var bytes: [UInt8] = []
    var (isQuoted, wasQuoted) = (false, false)
    while let byte = try source.next() {
      guard bytes.count < Self.cellLimit, byte != 0 else {
        let problem = byte == 0 ? "is not text" : "has a cell of over \(Self.cellLimit >> 20) MiB"
        throw CofferError(.invalidInput, "Line \(line) \(problem).")
      }
      if isQuoted {
        isQuoted = try byte != quote || source.peek() == quote
        if isQuoted { bytes.append(byte == quote ? try source.next() ?? quote : byte) }
      } else if byte == separator || byte == 10 || byte == 13 {
        hasMore = byte == separator
        return bytes
      } else if byte == quote, !wasQuoted, bytes.allSatisfy({ $0 == 32 }) {
        (bytes, isQuoted, wasQuoted) = ([], true, true)
      } else {
        bytes.append(byte)
      }
    }
    guard !isQuoted else {
      throw CofferError(.invalidInput, "The quote that opens on line \(line) is never closed.")
    }
    hasMore = false
    return bytes
  }
}
