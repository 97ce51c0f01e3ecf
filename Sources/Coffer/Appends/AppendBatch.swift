/// What a sealed box holds: some rows for one table. docs/format.md is the specification.
struct AppendBatch {
  typealias Cell = (column: Name, value: BorrowedValue)

  private enum Tag: UInt8 {
    case null, integer, real, text, blob
  }

  private static let version: UInt8 = 1
  /// Lengths are rounded up to this, so that they say less about the rows.
  private static let block: Int = 64

  let table: Name
  /// When they were appended, in Unix seconds.
  let time: Int64
  /// They point into the bytes that were decoded.
  private(set) var rows: [[Cell]] = []

  /// Nil if the bytes are malformed.
  init?(decoding bytes: UnsafeRawBufferPointer) {
    var reader = ByteReader(bytes)
    do {
      guard try reader.integer(UInt8.self) == Self.version else { return nil }
      time = Int64(bitPattern: try reader.integer(UInt64.self))
      table = try Self.name(from: &reader)
      while try reader.integer(UInt8.self) == 1 {
        rows.append(
          try (0..<reader.integer(UInt16.self)).map { _ in
            (try Self.name(from: &reader), try Self.value(from: &reader))
          })
      }
    } catch {
      return nil
    }
  }

  static func size(of row: RecordSQL.Fields) -> Int {
    row.reduce(3) { size, field in
      let length = field.value.withBorrowed {
        if case .bytes(let bytes, _) = $0 { bytes.count } else { 4 }
      }
      return size + field.name.utf8.count + length + 9
    }
  }

  static func encode(_ rows: [RecordSQL.Fields], of table: Name, at time: Int64) -> SecretBytes {
    let room = rows.reduce(14 + table.description.utf8.count + block) { $0 + size(of: $1) }
    return SecretBytes(capacity: room) { buffer in
      var end = 0
      func put(_ bytes: some Collection<UInt8>) {
        UnsafeMutableRawBufferPointer(rebasing: buffer[end...]).copyBytes(from: bytes)
        end += bytes.count
      }
      func put(counted bytes: some Collection<UInt8>) {
        put(UInt32(bytes.count).bigEndianBytes)
        put(bytes)
      }
      func put(_ tag: Tag, bits: UInt64) {
        put(CollectionOfOne(tag.rawValue))
        withUnsafeBytes(of: bits.bigEndian) { put($0) }
      }
      put([version] + time.bigEndianBytes)
      put(counted: table.description.utf8)
      for row in rows {
        put([1] + UInt16(row.count).bigEndianBytes)
        for field in row {
          put(counted: field.name.utf8)
          field.value.withBorrowed { value in
            switch value {
            case .null: put([Tag.null.rawValue])
            case .integer(let number): put(.integer, bits: UInt64(bitPattern: number))
            case .real(let number): put(.real, bits: number.bitPattern)
            case .bytes(let bytes, let isText):
              put([(isText ? Tag.text : .blob).rawValue])
              put(counted: bytes)
            }
          }
        }
      }
      return (end / block + 1) * block
    }
  }

  private typealias Source = ByteReader<UnsafeRawBufferPointer>
  private struct UnknownTag: Error {}

  private static func counted(from reader: inout Source) throws -> UnsafeRawBufferPointer {
    let length = try reader.integer(UInt32.self)
    return UnsafeRawBufferPointer(rebasing: try reader.bytes(Int(length)))
  }

  private static func name(from reader: inout Source) throws -> Name {
    Name(String(decoding: try counted(from: &reader), as: UTF8.self))
  }

  private static func value(from reader: inout Source) throws -> BorrowedValue {
    switch Tag(rawValue: try reader.integer(UInt8.self)) {
    case .null: .null
    case .integer: .integer(Int64(bitPattern: try reader.integer(UInt64.self)))
    case .real: .real(Double(bitPattern: try reader.integer(UInt64.self)))
    case .text: .bytes(try counted(from: &reader), isText: true)
    case .blob: .bytes(try counted(from: &reader), isText: false)
    case nil: throw UnknownTag()
    }
  }
}
