import CofferCore
import FoundationEssentials

extension Row {
  /// The row as a `Decodable` type.
  ///
  /// A struct takes its properties from the columns of the same names; nested structs, arrays and
  /// dictionaries are read from JSON text. A type that is one value takes the first column.
  public func decode<T: Decodable>(_ type: T.Type) throws -> T {
    guard !values.isEmpty else { throw CofferError(.conversion, "The result has no columns.") }
    if let scalar = type as? any SQLValueConvertible.Type {
      return try convert(at: 0) { scalar.init(sqlValue: $0) as? T }
    }
    do {
      return try T(from: RowDecoder(row: self, column: nil))
    } catch is NeedsJSON {
      return try decodeColumn(type, at: 0)
    } catch is DecodingError {
      // The standard library's messages quote the value.
      throw CofferError(.conversion, "The row is not a valid \(type).")
    }
  }

  fileprivate func decodeColumn<T: Decodable>(_ type: T.Type, at index: Int) throws -> T {
    if let scalar = type as? any SQLValueConvertible.Type {
      return try convert(at: index) { scalar.init(sqlValue: $0) as? T }
    }
    if case .blob(let bytes) = values[index], type == [UInt8].self, let bytes = bytes as? T {
      return bytes
    }
    do {
      return try T(from: RowDecoder(row: self, column: index))
    } catch is NeedsJSON {
      return try convert(at: index) { value in
        Data(sqlValue: value).flatMap { try? JSONDecoder.stored.decode(type, from: $0) }
      }
    } catch is DecodingError {
      throw misfit(type, at: index)
    }
  }
}

extension JSONDecoder {
  /// Reads dates as columns hold them.
  package static var stored: JSONDecoder {
    let decoder = JSONDecoder()
    decoder.dateDecodingStrategy = .custom { decoder in
      let value =
        try (try? String(from: decoder)).map(SQLValue.text) ?? .real(Double(from: decoder))
      guard let date = Date(sqlValue: value) else {
        throw CofferError(.conversion, "A date in JSON is not valid.")
      }
      return date
    }
    return decoder
  }
}

/// The type wants structure that one column can hold only as JSON.
struct NeedsJSON: Error {}

/// Decodes a whole row, or with `column` one value of it.
private struct RowDecoder: Decoder, SingleValueDecodingContainer {
  let row: Row
  let column: Int?

  var codingPath: [any CodingKey] { [] }
  var userInfo: [CodingUserInfoKey: Any] { [:] }

  func container<Key: CodingKey>(keyedBy type: Key.Type) throws -> KeyedDecodingContainer<Key> {
    guard column == nil else { throw NeedsJSON() }
    return KeyedDecodingContainer(ColumnsContainer<Key>(row: row))
  }

  func unkeyedContainer() throws -> any UnkeyedDecodingContainer { throw NeedsJSON() }
  func singleValueContainer() -> any SingleValueDecodingContainer { self }

  func decodeNil() -> Bool { row.values[column ?? 0] == .null }

  func decode<T: Decodable>(_ type: T.Type) throws -> T {
    if let wide = type as? any (FixedWidthInteger & Decodable).Type {
      return try row.convert(at: column ?? 0) { wide.init(exactlyStored: $0) as? T }
    }
    return try column.map { try row.decodeColumn(type, at: $0) } ?? row.decode(type)
  }
}

private struct ColumnsContainer<Key: CodingKey>: KeyedDecodingContainerProtocol {
  let row: Row

  var codingPath: [any CodingKey] { [] }
  var allKeys: [Key] { row.columnNames.compactMap(Key.init(stringValue:)) }

  func contains(_ key: Key) -> Bool { row.columns.index(of: key.stringValue) != nil }

  func decodeNil(forKey key: Key) throws -> Bool {
    row.values[try row.requireIndex(of: key.stringValue)] == .null
  }

  // The commonest types skip the dynamic casts of the general path.
  func decode(_ type: String.Type, forKey key: Key) throws -> String {
    try row.decode(key.stringValue)
  }

  func decode(_ type: Int.Type, forKey key: Key) throws -> Int { try row.decode(key.stringValue) }

  func decode(_ type: Int64.Type, forKey key: Key) throws -> Int64 {
    try row.decode(key.stringValue)
  }

  func decode(_ type: Double.Type, forKey key: Key) throws -> Double {
    try row.decode(key.stringValue)
  }

  func decode(_ type: Bool.Type, forKey key: Key) throws -> Bool { try row.decode(key.stringValue) }

  func decode<T: Decodable>(_ type: T.Type, forKey key: Key) throws -> T {
    try row.decodeColumn(type, at: row.requireIndex(of: key.stringValue))
  }

  func nestedContainer<Nested: CodingKey>(keyedBy type: Nested.Type, forKey key: Key) throws
    -> KeyedDecodingContainer<Nested>
  { throw NeedsJSON() }

  func nestedUnkeyedContainer(forKey key: Key) throws -> any UnkeyedDecodingContainer {
    throw NeedsJSON()
  }

  func superDecoder() -> any Decoder { RowDecoder(row: row, column: nil) }
  func superDecoder(forKey key: Key) -> any Decoder { superDecoder() }
}
