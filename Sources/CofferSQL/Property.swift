import FoundationEssentials

/// The properties of an `Encodable` value, as columns take them.
package struct EncodedRecord {
  package let fields: [(name: String, value: SQLValue)]
  /// For the fields that are more than plain text or a plain number.
  let types: [(field: Int, type: Any.Type, date: Date?)]

  /// False if it surely has no UUID and no date.
  package var mayHaveOtherSpellings: Bool {
    types.contains { $0.date != nil || fields[$0.field].value.looksLikeUUIDOrDate }
  }

  package var properties: [Property] {
    var properties = fields.map { Property(name: $0.name, value: $0.value, type: nil, date: nil) }
    for (index, type, date) in types {
      properties[index] = Property(
        name: fields[index].name, value: fields[index].value, type: type, date: date)
    }
    return properties
  }
}

/// A value on its way to a column, which knows the other stored values that are read as the same.
package struct Property {
  package let name: String
  /// As Coffer spells it.
  package let value: SQLValue
  /// Set if it is a date, or a type that wraps one.
  package private(set) var date: Date?
  private let type: Any.Type?

  fileprivate init(name: String, value: SQLValue, type: Any.Type?, date: Date?) {
    self.name = name
    self.value = value
    self.type = type
    self.date = date
    // A type that reads a number as the text of a date is one.
    if date == nil, type != nil, value.looksLikeUUIDOrDate, let wrapped = Date(sqlValue: value),
      reread(.integer(1_000_000_000)) == Date(timeIntervalSince1970: 1e9).sqlValue
    {
      self.date = wrapped
    }
  }

  package init(name: String, _ value: any SQLValueConvertible) {
    self.init(name: name, value: value.sqlValue, type: Swift.type(of: value), date: value as? Date)
  }

  /// Whether reading `stored` gives this very value, which then was not changed.
  package func isRead(from stored: SQLValue) -> Bool {
    if stored == value { return true }
    // Coffer's spelling has only milliseconds, and a number may have more.
    if type == Date.self { return Date(sqlValue: stored) == date }
    return reread(stored) == value
  }

  /// The same for a column of a row, which also knows the bytes of text that is not UTF-8.
  package func isRead(from row: Row, at column: Int) -> Bool {
    if case .blob(let bytes) = value, let malformed = row.malformed[column] {
      return bytes == malformed
    }
    return isRead(from: row.values[column])
  }

  /// False if it surely is no UUID and no date.
  package var mayHaveOtherSpellings: Bool {
    date != nil || type != nil && value.looksLikeUUIDOrDate
  }

  /// The ways in which a key may hold this value, Coffer's own first.
  package var spellings: [SQLValue] {
    let others: [SQLValue]
    if let date {
      // A clock's own seconds have more digits than any of the formats keeps.
      let exact = [SQLValue.real(date.timeIntervalSince1970)].filter { Date(sqlValue: $0) == date }
      others = exact + StoredDate.Format.common.compactMap { $0.value(of: date) }
    } else if case .text = value, let uuid = UUID(sqlValue: value) {
      others = uuid.spellings.filter { isRead(from: $0) }
    } else {
      others = []
    }
    return others.reduce(into: [value]) { if !$0.contains($1) { $0.append($1) } }
  }

  /// What is stored for the value that `stored` is read as. Nil if it is no value of this type.
  package func reread(_ stored: SQLValue) -> SQLValue? {
    if let scalar = (type ?? plainType) as? any SQLValueConvertible.Type {
      return scalar.init(sqlValue: stored)?.sqlValue
    }
    guard let codable = type as? any Codable.Type else { return nil }
    return Self.reread(stored, as: codable)
  }

  /// Whether it is a nested struct, an array or a dictionary.
  var isJSON: Bool {
    guard let type, !(type is any SQLValueConvertible.Type), case .text(let text) = value else {
      return false
    }
    return text.hasPrefix("{") || text.hasPrefix("[")
  }

  private var plainType: Any.Type {
    switch value {
    case .integer: Int64.self
    case .real: Double.self
    case .text: String.self
    case .blob, .null: SQLValue.self
    }
  }

  private static func reread<T: Codable>(_ stored: SQLValue, as type: T.Type) -> SQLValue? {
    // What cannot be read cannot be where this value came from, and is simply replaced.
    try? RowEncoder.value(
      of: Row(columns: Row.Columns([""]), values: [stored]).decodeColumn(type, at: 0))
  }
}

extension SQLValue {
  /// By its length and first hyphen, in Coffer's own spelling.
  fileprivate var looksLikeUUIDOrDate: Bool {
    guard case .text(let text) = self else { return false }
    let count = text.utf8.count
    guard count == 36 || count == 19 || count == 23 else { return false }
    return text.utf8.dropFirst(count == 36 ? 8 : 4).first == UInt8(ascii: "-")
  }
}

extension UUID {
  /// Its 16 bytes.
  package var blob: SQLValue { .blob(withUnsafeBytes(of: uuid) { Array($0) }) }

  /// The ways in which programs store it, Coffer's own first.
  package var spellings: [SQLValue] { [sqlValue, .text(uuidString), blob] }
}
