/// SQL text with bound values. Interpolation binds, so a value can never become SQL.
///
/// ```swift
/// let recent: SQL = "created_at > \(cutoff)"
/// try db.fetchAll(Order.self, "SELECT * FROM orders WHERE \(recent) AND id IN \(ids)")
/// ```
public struct SQL: Sendable, ExpressibleByStringInterpolation, CustomStringConvertible,
  CustomReflectable
{
  package var text: String
  package var values: [SQLValue]

  /// SQL from a string made at run time, with a value for each `?` in it.
  ///
  /// Never build `text` from untrusted input.
  public init(raw text: String, values: [any SQLValueConvertible] = []) {
    self.text = text
    self.values = values.map(\.sqlValue)
  }

  /// SQL with no bound values.
  public init(stringLiteral text: String) {
    self.text = text
    values = []
  }

  /// SQL whose interpolated values are bound.
  public init(stringInterpolation: StringInterpolation) { self = stringInterpolation.sql }

  /// The text, with `?` in place of bound values and literals.
  public var description: String { SQLText(text).redacted }

  /// Shows nothing, so that `dump` leaks nothing.
  public var customMirror: Mirror { Mirror(self, children: []) }

  /// One after the other, with the values of both.
  public static func + (lhs: SQL, rhs: SQL) -> SQL { "\(lhs)\(rhs)" }

  /// What may stand in `\( )`.
  public struct StringInterpolation: StringInterpolationProtocol {
    fileprivate var sql: SQL = SQL(stringLiteral: "")

    /// Called by the compiler.
    public init(literalCapacity: Int, interpolationCount: Int) {
      sql.text.reserveCapacity(literalCapacity + interpolationCount)
      sql.values.reserveCapacity(interpolationCount)
    }

    /// Called by the compiler.
    public mutating func appendLiteral(_ literal: String) {
      guard !literal.isEmpty else { return }
      // A digit straight after a placeholder would number it.
      if !sql.text.isEmpty, sql.text.utf8.last == UInt8(ascii: "?"), literal.first?.isNumber == true
      {
        sql.text += " "
      }
      sql.text += literal
    }

    /// Binds a value.
    public mutating func appendInterpolation(_ value: some SQLValueConvertible) {
      sql.text += "?"
      sql.values.append(value.sqlValue)
    }

    /// Binds a value, or NULL for nil.
    public mutating func appendInterpolation<T: SQLValueConvertible>(_ value: T?) {
      sql.text += "?"
      sql.values.append(value.sqlValue)
    }

    /// Binds the raw value of an enum, or NULL for nil.
    @_disfavoredOverload
    public mutating func appendInterpolation<T: RawRepresentable>(_ value: T?)
    where T.RawValue: SQLValueConvertible {
      appendInterpolation(value?.rawValue)
    }

    /// Binds a list in parentheses, for `IN`. An array of bytes is bound as one blob.
    @_disfavoredOverload
    public mutating func appendInterpolation(_ list: some Sequence<some SQLValueConvertible>) {
      if type(of: list) == [UInt8].self, let bytes = list as? [UInt8] {
        return appendInterpolation(SQLValue.blob(bytes))
      }
      let values = list.map(\.sqlValue)
      sql.text += "(" + values.map { _ in "?" }.joined(separator: ", ") + ")"
      sql.values += values
    }

    /// Inserts other SQL, with its values.
    @_disfavoredOverload
    public mutating func appendInterpolation(_ fragment: SQL) {
      sql.text += fragment.text
      sql.values += fragment.values
    }

    /// Inserts the name of a table or column, quoted.
    public mutating func appendInterpolation(name: String) { sql.text += name.backticked }

    /// Inserts text as it is. Never pass untrusted input.
    public mutating func appendInterpolation(raw text: String) { sql.text += text }
  }
}

extension Sequence<SQL> {
  /// All of them, with their values, and with `separator` between each two.
  public func joined(separator: SQL) -> SQL {
    enumerated().reduce(into: "") { result, item in
      for part in item.offset == 0 ? [item.element] : [separator, item.element] {
        result.text += part.text
        result.values += part.values
      }
    }
  }
}

extension String {
  /// As an SQL identifier.
  package var quotedName: String { quoted(with: UInt8(ascii: "\"")) }

  /// As an identifier that SQLite never takes for a string.
  package var backticked: String { quoted(with: UInt8(ascii: "`")) }

  /// As an SQL string literal.
  package var quotedLiteral: String { quoted(with: UInt8(ascii: "'")) }

  /// By bytes: a quote with a combining mark after it is another character, but still a quote.
  private func quoted(with quote: UInt8) -> String {
    let body = utf8.flatMap { $0 == quote ? [quote, quote] : [$0] }
    return String(decoding: [quote] + body + [quote], as: UTF8.self)
  }
}
