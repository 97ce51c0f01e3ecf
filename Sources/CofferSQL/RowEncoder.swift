import CofferCore
import FoundationEssentials

/// Turns an `Encodable` value into named columns: the reverse of `Row.decode(_:)`.
package final class RowEncoder: Encoder {
  @exclusivity(unchecked) private var fields: [(name: String, value: SQLValue)] = []
  @exclusivity(unchecked) private var types: [(field: Int, type: Any.Type, date: Date?)] = []
  private var single: SQLValue?
  /// Set when the value asked for structure that only JSON can hold.
  private var needsJSON: Bool = false

  package var codingPath: [any CodingKey] { [] }
  package var userInfo: [CodingUserInfoKey: Any] { [:] }

  /// A field for each property, those that are nil too.
  package static func fields(of record: some Encodable) throws -> [(name: String, value: SQLValue)]
  {
    try encode(record).fields
  }

  package static func encode(_ record: some Encodable) throws -> EncodedRecord {
    let encoder = RowEncoder()
    encoder.fields.reserveCapacity(8)
    try record.encode(to: encoder)
    guard !encoder.needsJSON, encoder.single == nil else {
      throw CofferError(
        .conversion, "\(type(of: record)) does not encode as named properties, so it is no row.")
    }
    return EncodedRecord(fields: encoder.fields, types: encoder.types)
  }

  static func value<T: Encodable>(of property: T) throws -> SQLValue {
    if let scalar = property as? any SQLValueConvertible { return scalar.sqlValue }
    if T.self == [UInt8].self, let bytes = property as? [UInt8] { return .blob(bytes) }
    if let wide = property as? any FixedWidthInteger {
      guard let number = Int64(exactly: wide) else {
        throw CofferError(.conversion, "The \(T.self) is too large for a 64-bit signed integer.")
      }
      return .integer(number)
    }
    do {
      let encoder = RowEncoder()
      try property.encode(to: encoder)
      return try encoder.single
        ?? .text(String(decoding: JSONEncoder.stored.encode(property), as: UTF8.self))
    } catch is EncodingError {
      // The error holds the value.
      throw CofferError(.conversion, "The \(T.self) cannot be written as JSON.")
    }
  }

  package func container<Key: CodingKey>(keyedBy type: Key.Type) -> KeyedEncodingContainer<Key> {
    KeyedEncodingContainer(FieldsContainer<Key>(encoder: self))
  }

  package func unkeyedContainer() -> any UnkeyedEncodingContainer {
    needsJSON = true
    return DiscardingContainer()
  }

  package func singleValueContainer() -> any SingleValueEncodingContainer {
    ValueContainer(encoder: self)
  }

  private struct ValueContainer: SingleValueEncodingContainer {
    let encoder: RowEncoder
    var codingPath: [any CodingKey] { [] }

    func encodeNil() { encoder.single = .null }
    func encode<T: Encodable>(_ value: T) throws {
      encoder.single = try RowEncoder.value(of: value)
    }
  }

  private struct FieldsContainer<Key: CodingKey>: KeyedEncodingContainerProtocol {
    let encoder: RowEncoder
    var codingPath: [any CodingKey] { [] }

    func encodeNil(forKey key: Key) { add(.null, key) }
    func encode(_ value: String, forKey key: Key) { add(.text(value), key) }
    func encode(_ value: Int, forKey key: Key) { add(.integer(Int64(value)), key) }
    func encode(_ value: Int64, forKey key: Key) { add(.integer(value), key) }
    func encode(_ value: Double, forKey key: Key) { add(.real(value), key) }
    func encode(_ value: Bool, forKey key: Key) { add(value.sqlValue, key, type: Bool.self) }

    func encode<T: Encodable>(_ value: T, forKey key: Key) throws {
      let stored = try locating(key.stringValue) { try RowEncoder.value(of: value) }
      add(stored, key, type: T.self, date: T.self == Date.self ? value as? Date : nil)
    }

    // The standard library leaves nil out, which would keep an update from clearing a column.
    func encodeIfPresent(_ value: Bool?, forKey key: Key) {
      add(value.sqlValue, key, type: Bool.self)
    }
    func encodeIfPresent(_ value: String?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: Double?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: Float?, forKey key: Key) {
      add(value.sqlValue, key, type: Float.self)
    }
    func encodeIfPresent(_ value: Int?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: Int8?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: Int16?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: Int32?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: Int64?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: UInt8?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: UInt16?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: UInt32?, forKey key: Key) { add(value.sqlValue, key) }
    func encodeIfPresent(_ value: UInt?, forKey key: Key) throws { try optional(value, key) }
    func encodeIfPresent(_ value: UInt64?, forKey key: Key) throws { try optional(value, key) }

    func encodeIfPresent<T: Encodable>(_ value: T?, forKey key: Key) throws {
      try optional(value, key)
    }

    func nestedContainer<Nested: CodingKey>(keyedBy type: Nested.Type, forKey key: Key)
      -> KeyedEncodingContainer<Nested>
    {
      encoder.needsJSON = true
      return RowEncoder().container(keyedBy: type)
    }

    func nestedUnkeyedContainer(forKey key: Key) -> any UnkeyedEncodingContainer {
      encoder.unkeyedContainer()
    }

    func superEncoder() -> any Encoder { encoder }
    func superEncoder(forKey key: Key) -> any Encoder { encoder }

    private func optional<T: Encodable>(_ value: T?, _ key: Key) throws {
      if let value { try encode(value, forKey: key) } else { add(.null, key) }
    }

    private func add(_ value: SQLValue, _ key: Key, type: Any.Type, date: Date? = nil) {
      encoder.types.append((encoder.fields.count, type, date))
      add(value, key)
    }

    private func add(_ value: consuming SQLValue, _ key: Key) {
      encoder.fields.append((key.stringValue, value))
    }
  }

  /// Stands in for a list, which is then encoded again as JSON.
  private struct DiscardingContainer: UnkeyedEncodingContainer {
    var codingPath: [any CodingKey] { [] }
    var count: Int { 0 }

    func encodeNil() {}
    func encode<T: Encodable>(_ value: T) {}

    func nestedContainer<Key: CodingKey>(keyedBy type: Key.Type) -> KeyedEncodingContainer<Key> {
      RowEncoder().container(keyedBy: type)
    }

    func nestedUnkeyedContainer() -> any UnkeyedEncodingContainer { self }
    func superEncoder() -> any Encoder { RowEncoder() }
  }
}

extension JSONEncoder {
  /// Gives equal values equal text, and writes dates as columns hold them.
  package static var stored: JSONEncoder {
    let encoder = JSONEncoder()
    encoder.outputFormatting = [.sortedKeys, .withoutEscapingSlashes]
    encoder.dateEncodingStrategy = .custom { date, encoder in
      if case .text(let text) = date.sqlValue {
        try text.encode(to: encoder)
      } else {
        try date.timeIntervalSince1970.encode(to: encoder)
      }
    }
    return encoder
  }
}
