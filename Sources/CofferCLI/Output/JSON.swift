import Coffer

/// JSON whose keys keep their order, and whose numbers keep their type.
enum JSON {
  case null
  case bool(Bool)
  case integer(Int64)
  case real(Double)
  case text(String)
  case array([JSON])
  case object([(String, JSON)])

  init(_ members: KeyValuePairs<String, JSON>) { self = .object(members.map { ($0, $1) }) }

  init(_ number: Int) { self = .integer(Int64(number)) }

  /// A value by its description, or null.
  init(describing value: (some CustomStringConvertible)?) {
    self = value.map { .text($0.description) } ?? .null
  }

  /// Blobs become hexadecimal.
  init(_ value: SQLValue) {
    self =
      switch value {
      case .null: .null
      case .integer(let number): .integer(number)
      case .real(let number): .real(number)
      case .text(let text): .text(text)
      case .blob(let bytes): .text(bytes.hex)
      }
  }

  var text: String {
    switch self {
    case .null: "null"
    case .bool(let flag): String(flag)
    case .integer(let number): String(number)
    // JSON has no infinity. Parsers read this as one, and SQLite writes it so.
    case .real(let number): number.isFinite ? String(number) : number > 0 ? "9e999" : "-9e999"
    case .text(let text): Self.quoted(text)
    case .array(let items): "[" + items.map(\.text).joined(separator: ",") + "]"
    case .object(let members):
      "{" + members.map { Self.quoted($0) + ":" + $1.text }.joined(separator: ",") + "}"
    }
  }

  private static func quoted(_ text: String) -> String {
    text.unicodeScalars.reduce(into: "\"") { result, scalar in
      switch scalar {
      case "\"", "\\": result += "\\\(scalar)"
      case "\n": result += "\\n"
      case "\0"..<" ", "\u{7F}"..<"\u{A0}": result += "\\u00" + [UInt8(scalar.value)].hex
      default: result.unicodeScalars.append(scalar)
      }
    } + "\""
  }
}
