import CofferCore

extension Row {
  /// The row as a `Decodable` type.
  ///
  /// A struct takes its properties from the columns of the same names; nested structs, arrays and
  /// dictionaries are read from JSON text. A type that is one value takes the first column. Of several
  /// columns of one name, a property takes that of the table which gives the other properties.
  public func decode<T: Decodable>(_ type: T.Type) throws -> T {
    guard !values.isEmpty else { throw CofferError(.conversion, "The result has no columns.") }
    if let scalar = columns.scalarType(type) {
      return try convert(at: 0) { scalar.value(from: $0) }
    }
    let redirect = columns.duplicates?.redirect(for: type, sample: self)
    return try RowDecoder(self, redirect: redirect).decodeRow()
  }

  /// Nil if the row is a single NULL that `type` cannot hold.
  package func decodeUnlessNull<T: Decodable>(_ type: T.Type) throws -> T? {
    // The `try?` is how a type says that it cannot hold NULL.
    values.count == 1 && values[0] == .null ? try? decode(type) : try decode(type)
  }
}

/// Decodes one row after another, with one container for them all.
final class RowDecoder: Decoder, SingleValueDecodingContainer {
  private final class Kept<Key: CodingKey> {
    let container: KeyedDecodingContainer<Key>

    init(_ container: KeyedDecodingContainer<Key>) { self.container = container }
  }

  private let cells: Cells
  @exclusivity(unchecked) private var kept: (keyType: Any.Type, container: AnyObject)?
  init(columns: Row.Columns, values: [SQLValue], malformed: Row.MalformedText) {
    cells = Cells(columns: columns, values: values, malformed: malformed)
  }

  convenience init(_ row: Row, redirect: DuplicateColumns.Redirect?) {
    self.init(columns: row.columns, values: row.values, malformed: row.malformed)
    cells.redirect = redirect
  }

  func decodeAll<T: Decodable>(into results: inout [T]) throws {
    let scalar = cells.columns.scalarType(T.self)
    results.reserveCapacity(results.isEmpty ? cells.values.count / cells.columns.names.count : 0)
    if scalar == nil {
      cells.redirect = try cells.columns.duplicates?.redirect(for: T.self, sample: cells.row())
    }
    for start in stride(from: 0, to: cells.values.count, by: cells.columns.names.count) {
      cells.move(to: start)
      if let scalar {
        results.append(try cells.scalar(scalar, at: 0))
      } else {
        results.append(try decodeRow())
      }
    }
  }

  /// A type that has kept its decoder then gets an error, and not another row's values.
  func invalidate() { cells.values = [] }

  func decodeRow<T: Decodable>() throws -> T {
    do {
      return try T(from: self)
    } catch is NeedsJSON {
      return try cells.row().decodeColumn(T.self, at: 0)
    } catch is DecodingError {
      // The standard library's messages quote the value.
      throw CofferError(.conversion, "The row is not a valid \(T.self).")
    }
  }

  var codingPath: [any CodingKey] { [] }
  var userInfo: [CodingUserInfoKey: Any] { [:] }

  func container<Key: CodingKey>(keyedBy type: Key.Type) -> KeyedDecodingContainer<Key> {
    if let kept, kept.keyType == type {
      return unsafeDowncast(kept.container, to: Kept<Key>.self).container
    }
    let container = KeyedDecodingContainer(ColumnsContainer<Key>(cells: cells))
    guard cells.hasSeveralRows else { return container }
    kept = (type, Kept(container))
    cells.rememberColumns(of: type)
    return container
  }

  func unkeyedContainer() throws -> any UnkeyedDecodingContainer { throw NeedsJSON() }
  func singleValueContainer() -> any SingleValueDecodingContainer { self }
  /// This cannot throw. If the row is gone, the `decode` that follows does.
  func decodeNil() -> Bool { (try? cells.row())?.values[0] == .null }

  func decode<T: Decodable>(_ type: T.Type) throws -> T {
    type is any FixedWidthInteger.Type
      ? try cells.row().decodeColumn(type, at: 0) : try cells.row().decode(type)
  }
}

/// The row that is being decoded, among others.
private final class Cells {
  let columns: Row.Columns
  let hasSeveralRows: Bool
  private let malformed: Row.MalformedText
  /// Nil unless several columns have one name.
  @exclusivity(unchecked) var redirect: DuplicateColumns.Redirect?
  @exclusivity(unchecked) var values: [SQLValue]
  @exclusivity(unchecked) private var start: Int = 0
  /// For keys that are one byte, as an enum's are: the column of each that has been asked for, or -1.
  @exclusivity(unchecked) private var columnsByKey: [Int16] = []
  @exclusivity(unchecked) private var keyType: ObjectIdentifier?
  @exclusivity(unchecked) private var nextColumn: Int = 0

  init(columns: Row.Columns, values: [SQLValue], malformed: Row.MalformedText) {
    self.columns = columns
    self.values = values
    self.malformed = malformed
    hasSeveralRows = values.count > columns.names.count
  }

  func move(to start: Int) {
    self.start = start
    nextColumn = 0
  }

  func row() throws -> Row {
    guard !values.isEmpty else {
      throw CofferError(.misuse, "A decoder was used after its row had been decoded.")
    }
    guard hasSeveralRows else { return Row(columns: columns, values: values, malformed: malformed) }
    var own: Row.MalformedText = [:]
    if !malformed.isEmpty {
      for column in columns.names.indices { own[column] = malformed[start + column] }
    }
    return Row(
      columns: columns, values: Array(values[start..<start + columns.names.count]), malformed: own)
  }

  /// Has the columns of these keys remembered from row to row, so that their names are not needed again.
  func rememberColumns<Key: CodingKey>(of type: Key.Type) {
    guard keyType == nil, MemoryLayout<Key>.size == 1 else { return }
    keyType = ObjectIdentifier(type)
    columnsByKey = Array(repeating: -1, count: 256)
  }

  @inline(__always) func column<Key: CodingKey>(for key: Key) -> Int? {
    guard keyType == ObjectIdentifier(Key.self) else { return lookUp(key) }
    let byte = Int(withUnsafeBytes(of: key) { $0[0] })
    if columnsByKey[byte] >= 0 { return Int(columnsByKey[byte]) }
    let column = lookUp(key)
    columnsByKey[byte] = Int16(column ?? -1)
    return column
  }

  private func lookUp<Key: CodingKey>(_ key: Key) -> Int? {
    let name = key.stringValue
    // Properties tend to come in the order of their columns.
    let isNext =
      columns.areDistinct && nextColumn < columns.names.count && columns.names[nextColumn] == name
    guard let column = isNext ? nextColumn : columns.index(of: name) else { return nil }
    nextColumn = column + 1
    return redirect?(Key.self, column) ?? column
  }

  @inline(__always) func value<T: SQLValueConvertible>(at column: Int) throws -> T {
    if !values.isEmpty, let value = T(sqlValue: values[start + column]) { return value }
    throw try row().misfit(T.self, at: column)
  }

  @inline(__always) func optional<T: SQLValueConvertible>(at column: Int) throws -> T? {
    if !values.isEmpty, let value = T?(sqlValue: values[start + column]) { return value }
    throw try row().misfit(T?.self, at: column)
  }

  /// `T` is `type`.
  @inline(__always) func scalar<T: Decodable>(_ type: any SQLValueConvertible.Type, at column: Int)
    throws -> T
  {
    if !values.isEmpty, malformed.isEmpty, let value: T = type.value(from: values[start + column]) {
      return value
    }
    return try row().decodeColumn(T.self, at: column)
  }

  func any<T: Decodable>(at column: Int) throws -> T {
    guard let type = T.self as? any SQLValueConvertible.Type else {
      return try row().decodeColumn(T.self, at: column)
    }
    return try scalar(type, at: column)
  }
}

private struct ColumnsContainer<Key: CodingKey>: KeyedDecodingContainerProtocol {
  /// Its only property, since the standard library copies it for each value.
  let cells: Cells

  var codingPath: [any CodingKey] { [] }
  var allKeys: [Key] { cells.columns.names.compactMap(Key.init(stringValue:)) }

  @inline(__always) private func column(for key: Key) -> Int? { cells.column(for: key) }

  @inline(__always) private func requireColumn(for key: Key) throws -> Int {
    try column(for: key) ?? cells.row().requireIndex(of: key.stringValue)
  }

  @inline(__always) private func optional<T: SQLValueConvertible>(for key: Key) throws -> T? {
    guard let column = column(for: key) else { return nil }
    return try cells.optional(at: column)
  }

  func contains(_ key: Key) -> Bool { column(for: key) != nil }
  func decodeNil(forKey key: Key) throws -> Bool {
    guard case .null = try cells.value(at: requireColumn(for: key)) as SQLValue else {
      return false
    }
    return true
  }
  func decode<T: Decodable>(_ type: T.Type, forKey key: Key) throws -> T {
    try cells.any(at: requireColumn(for: key))
  }

  // The commonest types skip the dynamic casts of the general path.
  func decode(_ type: String.Type, forKey key: Key) throws -> String {
    try cells.value(at: requireColumn(for: key))
  }
  func decodeIfPresent(_ type: String.Type, forKey key: Key) throws -> String? {
    try optional(for: key)
  }

  func decode(_ type: Int.Type, forKey key: Key) throws -> Int {
    try cells.value(at: requireColumn(for: key))
  }
  func decodeIfPresent(_ type: Int.Type, forKey key: Key) throws -> Int? {
    try optional(for: key)
  }

  func decode(_ type: Int64.Type, forKey key: Key) throws -> Int64 {
    try cells.value(at: requireColumn(for: key))
  }
  func decodeIfPresent(_ type: Int64.Type, forKey key: Key) throws -> Int64? {
    try optional(for: key)
  }

  func decode(_ type: Double.Type, forKey key: Key) throws -> Double {
    try cells.value(at: requireColumn(for: key))
  }
  func decodeIfPresent(_ type: Double.Type, forKey key: Key) throws -> Double? {
    try optional(for: key)
  }

  func decode(_ type: Bool.Type, forKey key: Key) throws -> Bool {
    try cells.value(at: requireColumn(for: key))
  }
  func decodeIfPresent(_ type: Bool.Type, forKey key: Key) throws -> Bool? {
    try optional(for: key)
  }

  func nestedContainer<Nested: CodingKey>(keyedBy type: Nested.Type, forKey key: Key) throws
    -> KeyedDecodingContainer<Nested>
  { throw NeedsJSON() }
  func nestedUnkeyedContainer(forKey key: Key) throws -> any UnkeyedDecodingContainer {
    throw NeedsJSON()
  }

  func superDecoder() throws -> any Decoder {
    RowDecoder(try cells.row(), redirect: cells.redirect)
  }
  func superDecoder(forKey key: Key) throws -> any Decoder { try superDecoder() }
}
