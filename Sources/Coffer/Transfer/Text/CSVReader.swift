/// Streams the rows of a CSV file whose separator is known.
struct CSVReader {
  struct Row {
    let line: Int
    var cells: [String] = []
    /// The positions of the cells that stood in quotes.
    var quoted: [Int] = []

    var filledCount: Int { cells.count { !Self.isBlank($0) } }

    static func isBlank(_ cell: String) -> Bool {
      cell.utf8.allSatisfy { $0 == 32 || $0 == 9 || $0 == 26 }
    }
  }

  static let cellLimit: Int = 64 << 20
  static let rowLimit: Int = 32_767

  private(set) var source: TextSource
  let separator: UInt8
  /// Whether text after a closing quote is an error, and not more of the cell.
  private let isStrict: Bool
  private var bytes: [UInt8] = []

  init(_ source: TextSource, separator: UInt8, isStrict: Bool) {
    self.source = source
    self.separator = separator
    self.isStrict = isStrict
  }

  /// The next row that is not empty.
  mutating func next() throws -> Row? {
    while try source.peek() != nil {
      var row = Row(line: source.line)
      var size = 0
      while try readCell(into: &row, size: &size) {}
      if !row.cells.allSatisfy(Row.isBlank) { return row }
    }
    return nil
  }

  /// Returns whether the row has more.
  private mutating func readCell(into row: inout Row, size: inout Int) throws -> Bool {
    let quote = UInt8(ascii: "\"")
    let line = source.line
    var isQuoted = false
    var wasQuoted = false
    var hasMore = false
    bytes.removeAll(keepingCapacity: true)
    while let byte = try source.next() {
      guard byte != 0 else { throw CofferError(.invalidInput, "Line \(line) is not text.") }
      guard size + bytes.count < Self.cellLimit, row.cells.count < Self.rowLimit else {
        throw CofferError(
          .tooLarge,
          "The row on line \(row.line) has over \(Self.cellLimit >> 20) MiB, or over \(Self.rowLimit) cells.",
          hint: isQuoted ? "Is a quote not closed?" : nil)
      }
      if isQuoted {
        isQuoted = try byte != quote || source.peek() == quote
        if isQuoted { bytes.append(byte == quote ? try source.next() ?? quote : byte) }
      } else if byte == separator || byte == 10 || byte == 13 {
        hasMore = byte == separator
        break
      } else if byte == quote, !wasQuoted, bytes.allSatisfy({ $0 == 32 }) {
        bytes.removeAll(keepingCapacity: true)
        isQuoted = true
        wasQuoted = true
      } else if wasQuoted && isStrict {
        guard byte == 32 || byte == 9 || byte == 26 else {
          throw CofferError(
            .invalidInput, "Line \(source.line) has text after a closing quote.",
            hint: "A quote inside a cell is written twice.")
        }
      } else if try byte != 26 || source.peek() != nil {
        // DOS tools end a file with Ctrl-Z.
        bytes.append(byte)
      }
      if isQuoted || !wasQuoted { source.take(into: &bytes, upTo: isQuoted ? quote : separator) }
    }
    guard !isQuoted else {
      throw CofferError(.invalidInput, "The quote that opens on line \(line) is never closed.")
    }
    if wasQuoted { row.quoted.append(row.cells.count) }
    row.cells.append(try source.string(bytes))
    size += bytes.count
    return hasMore
  }
}
