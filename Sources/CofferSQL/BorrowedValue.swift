/// A value in someone else's memory. Passing these on leaves no copy on Swift's heap, which is
/// never wiped.
@usableFromInline package enum BorrowedValue {
  case null
  case integer(Int64)
  case real(Double)
  case bytes(UnsafeRawBufferPointer, isText: Bool)
}

extension SQLValue {
  package init(_ value: BorrowedValue) {
    self =
      switch value {
      case .null: .null
      case .integer(let number): .integer(number)
      case .real(let number): .real(number)
      case .bytes(let bytes, true): .text(String(decoding: bytes, as: UTF8.self))
      case .bytes(let bytes, false): .blob(Array(bytes))
      }
  }
  @inlinable @inline(__always) package func withBorrowed<T>(_ body: (BorrowedValue) throws -> T)
    rethrows -> T
  {
    // With the case spelt out inside a closure, Swift 6.3 takes that closure for one that cannot
    // throw, and crashes when it does.
    func borrowed(_ bytes: UnsafeRawBufferPointer, _ isText: Bool) -> BorrowedValue {
      .bytes(bytes, isText: isText)
    }
    switch self {
    case .null: return try body(.null)
    case .integer(let number): return try body(.integer(number))
    case .real(let number): return try body(.real(number))
    case .blob(let bytes): return try bytes.withUnsafeBytes { try body(borrowed($0, false)) }
    case .text(var text):
      return try text.withUTF8 { try body(borrowed(UnsafeRawBufferPointer($0), true)) }
    }
  }
}
