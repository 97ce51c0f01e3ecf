import Coffer

/// How the rows of a query are printed.
enum ResultFormat: Equatable {
  case table(masksCards: Bool)
  case json, csv

  private static let csvOption: Option = Option(name: "csv", help: "Print results as CSV.")
  private static let reveal: Option = Option(
    name: "reveal", help: "Show card numbers whole in the table view.")
  static let options: [Option] = [csvOption, reveal]

  var isTable: Bool { self != .json && self != .csv }

  init(_ invocation: Invocation) throws {
    switch (invocation.has(.json), invocation.has(Self.csvOption)) {
    case (true, true): throw invocation.mistake("Choose --json or --csv, not both.")
    case (true, false): self = .json
    case (false, true): self = .csv
    case (false, false): self = .table(masksCards: !invocation.has(Self.reveal))
    }
  }

  func print(_ result: StatementResult) throws {
    switch self {
    case .table(let masksCards): try Console.print(Self.table(result, masksCards: masksCards).text)
    case .json: try Console.print(Self.json(result).text)
    case .csv: try Console.write(Self.csv(result))
    }
  }

  private static func table(_ result: StatementResult, masksCards: Bool) -> TextTable {
    let numeric = result.columnNames.indices.filter { column in
      !result.rows.isEmpty
        && result.rows.allSatisfy {
          switch $0.values[column] {
          case .integer, .real, .null: true
          case .text, .blob: false
          }
        }
    }
    func cell(_ value: SQLValue) -> String {
      switch value {
      case .blob(let bytes):
        let text = String(decoding: bytes, as: UTF8.self)
        return masksCards && Classifier.masking(text) != text
          ? "(a blob with a card number)" : "x'\(bytes.hex)'"
      case .real(let number) where masksCards && Int64(exactly: number) != nil:
        return Classifier.masking(String(Int64(number))) + ".0"
      default:
        return plain(value).map { masksCards ? Classifier.masking($0) : $0 } ?? "NULL"
      }
    }
    let rows = result.rows.map { $0.values.map(cell) }
    return TextTable(header: result.columnNames, rows: rows, numeric: Set(numeric))
  }

  /// A repeated column name gets a suffix, since a parser would keep only one of its values.
  private static func json(_ result: StatementResult) -> JSON {
    var keys: [String] = []
    for name in result.columnNames {
      let free = (0...).lazy.map { $0 == 0 ? name : "\(name):\($0)" }.first { !keys.contains($0) }
      keys.append(free ?? name)
    }
    return .array(result.rows.map { .object(Array(zip(keys, $0.values.map(JSON.init)))) })
  }

  /// NULL is an empty cell, and empty text is `""`.
  private static func csv(_ result: StatementResult) -> String {
    func cell(_ text: String?) -> String {
      guard let text else { return "" }
      let isPlain = !text.isEmpty && !text.utf8.contains { "\",\r\n".utf8.contains($0) }
      return isPlain ? text : text.quotedName
    }
    return ([result.columnNames] + result.rows.map { $0.values.map(plain) })
      .map { $0.map(cell).joined(separator: ",") + "\n" }.joined()
  }

  private static func plain(_ value: SQLValue) -> String? {
    if case .blob(let bytes) = value { bytes.hex } else { String(sqlValue: value) }
  }
}
