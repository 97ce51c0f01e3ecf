import CofferCore
import FoundationEssentials

extension Row {
  /// One value as any `Decodable` type, from JSON text if it has structure.
  func decodeColumn<T: Decodable>(_ type: T.Type, at index: Int) throws -> T {
    if let scalar = type as? any SQLValueConvertible.Type {
      return try convert(at: index) { scalar.value(from: $0) }
    }
    if let wide = type as? any FixedWidthInteger.Type {
      return try convert(at: index) { wide.init(exactlyStored: $0) as? T }
    }
    if case .blob(let bytes) = values[index], type == [UInt8].self, let bytes = bytes as? T {
      return bytes
    }
    do {
      return try T(from: ValueDecoder(row: self, column: index))
    } catch is NeedsJSON {
      // The decoder's own error may quote the value. `convert` throws one that does not.
      return try convert(at: index) { value in
        Data(sqlValue: value).flatMap { try? JSONDecoder.stored.decode(type, from: $0) }
      }
    } catch is DecodingError {
      throw misfit(type, at: index)
    }
  }
}

extension SQLValueConvertible {
  /// `T` is `Self`.
  static func value<T>(from stored: SQLValue) -> T? {
    guard let value = Self(sqlValue: stored) else { return nil }
    return unsafeBitCast(value, to: T.self)
  }
}

extension JSONDecoder {
  /// Reads dates as columns hold them.
  package static var stored: JSONDecoder {
    let decoder = JSONDecoder()
    decoder.dateDecodingStrategy = .custom { decoder in
      // Each `try?` only asks which type the value has.
      let value =
        try (try? String(from: decoder)).map(SQLValue.text)
        ?? (try? Int64(from: decoder)).map(SQLValue.integer) ?? .real(Double(from: decoder))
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

/// Decodes one value of a row, for a type that wraps one.
private struct ValueDecoder: Decoder, SingleValueDecodingContainer {
  let row: Row
  let column: Int

  var codingPath: [any CodingKey] { [] }
  var userInfo: [CodingUserInfoKey: Any] { [:] }

  func container<Key: CodingKey>(keyedBy type: Key.Type) throws -> KeyedDecodingContainer<Key> {
    throw NeedsJSON()
  }
  func unkeyedContainer() throws -> any UnkeyedDecodingContainer { throw NeedsJSON() }
  func singleValueContainer() -> any SingleValueDecodingContainer { self }
  func decodeNil() -> Bool { row.values[column] == .null }
  func decode<T: Decodable>(_ type: T.Type) throws -> T { try row.decodeColumn(type, at: column) }
}
