/// A function that a service adds to SQL, for its queries, migrations, indexes and triggers.
///
/// ```swift
/// configuration.functions = [
///   SQLFunction("reverse", argumentCount: 1) { String(sqlValue: $0[0]).map { String($0.reversed()) } }
/// ]
/// ```
///
/// It runs on the statement's thread, and must not use the vault. One that never returns holds up a lock.
public struct SQLFunction: Sendable {
  /// Its name in SQL.
  public let name: String
  package let argumentCount: Int?
  package let isDeterministic: Bool
  package let body: @Sendable ([SQLValue]) throws -> (any SQLValueConvertible)?

  /// - Parameters:
  ///   - name: Not that of a built-in function, but for `lower`, `upper` and `like`.
  ///   - argumentCount: With nil, it takes any number.
  ///   - isDeterministic: Whether the same arguments always give the same result, as an index needs.
  ///   - body: Nil is NULL. If it throws, the statement fails with an error that names only the function.
  public init(
    _ name: String, argumentCount: Int?, isDeterministic: Bool = true,
    _ body: @escaping @Sendable ([SQLValue]) throws -> (any SQLValueConvertible)?
  ) {
    self.name = name
    self.argumentCount = argumentCount
    self.isDeterministic = isDeterministic
    self.body = body
  }
}
