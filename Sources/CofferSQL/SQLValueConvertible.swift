import FoundationEssentials

/// A type that is stored in one column.
///
/// An enum with a raw value needs only to declare it:
///
/// ```swift
/// enum Status: String, Codable, SQLValueConvertible { case open, paid }
/// try db.execute("UPDATE orders SET status = \(Status.paid)")
/// ```
public protocol SQLValueConvertible {
  /// The value to store.
  var sqlValue: SQLValue { get }
  /// Nil if the stored value does not fit this type.
  init?(sqlValue: SQLValue)
}

extension SQLValueConvertible where Self: RawRepresentable, RawValue: SQLValueConvertible {
  /// The raw value.
  public var sqlValue: SQLValue { rawValue.sqlValue }

  /// Reads the raw value.
  public init?(sqlValue: SQLValue) {
    guard let raw = RawValue(sqlValue: sqlValue) else { return nil }
    self.init(rawValue: raw)
  }
}

extension SQLValue: SQLValueConvertible {
  /// Itself.
  public var sqlValue: SQLValue { self }

  /// Takes any value.
  public init(sqlValue: SQLValue) { self = sqlValue }
}

extension Optional: SQLValueConvertible where Wrapped: SQLValueConvertible {
  /// NULL for nil.
  public var sqlValue: SQLValue { self?.sqlValue ?? .null }

  /// Reads NULL as nil.
  public init?(sqlValue: SQLValue) {
    if case .null = sqlValue {
      self = .none
    } else if let wrapped = Wrapped(sqlValue: sqlValue) {
      self = .some(wrapped)
    } else {
      return nil
    }
  }
}

extension FixedWidthInteger {
  /// An integer in range, also as a real, or as the text that a TEXT column makes of it.
  init?(exactlyStored value: SQLValue) {
    switch value {
    case .integer(let number): self.init(exactly: number)
    case .real(let number): self.init(exactly: number)
    case .text(let text):
      guard let number = Self(text), String(number) == text else { return nil }
      self = number
    default: return nil
    }
  }
}

extension SQLValueConvertible where Self: FixedWidthInteger {
  /// An integer. `UInt` and `UInt64` do not conform, since they may not fit.
  public var sqlValue: SQLValue { .integer(Int64(clamping: self)) }

  /// Reads an integer, or a real with no fraction, that is in range.
  public init?(sqlValue: SQLValue) { self.init(exactlyStored: sqlValue) }
}

extension Int: SQLValueConvertible {}
extension Int8: SQLValueConvertible {}
extension Int16: SQLValueConvertible {}
extension Int32: SQLValueConvertible {}
extension Int64: SQLValueConvertible {}
extension UInt8: SQLValueConvertible {}
extension UInt16: SQLValueConvertible {}
extension UInt32: SQLValueConvertible {}

extension Bool: SQLValueConvertible {
  /// 1 or 0.
  public var sqlValue: SQLValue { .integer(self ? 1 : 0) }

  /// Reads any integer but 0 as true.
  public init?(sqlValue: SQLValue) {
    guard let number = Int64(sqlValue: sqlValue) else { return nil }
    self = number != 0
  }
}

extension Double: SQLValueConvertible {
  /// A real.
  public var sqlValue: SQLValue { .real(self) }

  /// Reads a real, also as the text that a TEXT column makes of it, or an integer that loses no digit.
  public init?(sqlValue: SQLValue) {
    switch sqlValue {
    case .real(let number): self = number
    case .integer(let number): self.init(exactly: number)
    case .text(let text):
      guard let number = Double(text), number.isFinite, text.contains(".") else { return nil }
      self = number
    default: return nil
    }
  }
}

extension Float: SQLValueConvertible {
  /// A real.
  public var sqlValue: SQLValue { .real(Double(self)) }

  /// Reads the nearest `Float` to a number.
  public init?(sqlValue: SQLValue) {
    guard let number = Double(sqlValue: sqlValue) else { return nil }
    self.init(number)
  }
}

extension String: SQLValueConvertible {
  /// Text.
  public var sqlValue: SQLValue { .text(self) }

  /// Reads text, or a number, which a column's affinity may have made of text.
  public init?(sqlValue: SQLValue) {
    switch sqlValue {
    case .text(let text): self = text
    case .integer(let number): self = String(number)
    case .real(let number): self = String(number)
    default: return nil
    }
  }
}

extension Data: SQLValueConvertible {
  /// A blob.
  public var sqlValue: SQLValue { .blob(Array(self)) }

  /// Reads a blob, or text as UTF-8.
  public init?(sqlValue: SQLValue) {
    switch sqlValue {
    case .blob(let bytes): self.init(bytes)
    case .text(let text): self.init(text.utf8)
    default: return nil
    }
  }
}

extension UUID: SQLValueConvertible {
  /// Lowercase text.
  public var sqlValue: SQLValue { .text(uuidString.lowercased()) }

  /// Reads text, or a blob of 16 bytes.
  public init?(sqlValue: SQLValue) {
    switch sqlValue {
    case .text(let text): self.init(uuidString: text)
    case .blob(let bytes) where bytes.count == 16:
      self.init(uuid: bytes.withUnsafeBytes { $0.loadUnaligned(as: uuid_t.self) })
    default: return nil
    }
  }
}

extension Decimal: SQLValueConvertible {
  /// Text, so that a TEXT column keeps every digit.
  public var sqlValue: SQLValue { isNaN ? .real(.nan) : .text(description) }

  /// Reads a number, or text that is one.
  public init?(sqlValue: SQLValue) {
    guard let text = String(sqlValue: sqlValue), Double(text) != nil,
      text.allSatisfy({ "0123456789+-.eE".contains($0) })
    else { return nil }
    self.init(string: text)
  }
}

extension URL: SQLValueConvertible {
  /// The absolute URL as text.
  public var sqlValue: SQLValue { .text(absoluteString) }

  /// Reads text.
  public init?(sqlValue: SQLValue) {
    guard case .text(let text) = sqlValue else { return nil }
    self.init(string: text)
  }
}
