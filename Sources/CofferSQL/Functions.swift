import CSQLCipher
import CofferCore

/// The arguments of one call of an SQL function, read in place.
package struct FunctionArguments {

  fileprivate let values: UnsafeBufferPointer<OpaquePointer?>

  package subscript(index: Int) -> BorrowedValue {
    let value = values[index]
    let type = sqlite3_value_type(value)
    if type == SQLITE_NULL { return .null }
    if type == SQLITE_INTEGER { return .integer(sqlite3_value_int64(value)) }
    if type == SQLITE_FLOAT { return .real(sqlite3_value_double(value)) }
    let start = sqlite3_value_blob(value)
    let count = start == nil ? 0 : Int(sqlite3_value_bytes(value))
    return .bytes(UnsafeRawBufferPointer(start: start, count: count), isText: type == SQLITE_TEXT)
  }
}

final class Function {
  let body: (FunctionArguments) throws -> Double?
  unowned let callbacks: Callbacks

  init(_ body: @escaping (FunctionArguments) throws -> Double?, callbacks: Callbacks) {
    (self.body, self.callbacks) = (body, callbacks)
  }
}

extension Connection {
  /// Adds an SQL function that gives a number or NULL. A `CofferError` that it throws becomes the
  /// statement's. With an `arity` of -1 it takes any number of arguments.
  package func addFunction(
    _ name: String, arity: Int32, _ body: @escaping (FunctionArguments) throws -> Double?
  ) throws {
    let function = Function(body, callbacks: callbacks)
    callbacks.functions.append(function)
    try check(
      sqlite3_create_function(
        handle, name, arity, SQLITE_UTF8, Unmanaged.passUnretained(function).toOpaque(),
        { context, count, values in
          let function = Unmanaged<Function>.fromOpaque(sqlite3_user_data(context))
            .takeUnretainedValue()
          do {
            let arguments = FunctionArguments(
              values: UnsafeBufferPointer(start: values, count: Int(count)))
            if let result = try function.body(arguments) { sqlite3_result_double(context, result) }
          } catch {
            function.callbacks.functionFailure = error as? CofferError
            sqlite3_result_error(context, "a function failed", -1)
          }
        }, nil, nil))
  }
}
