import CSQLCipher
import CofferCore

/// A read-only table whose rows depend on one argument, as in `SELECT * FROM name('x')`.
private final class TableFunction {
  let columns: [String]
  let rows: (SQLValue) -> [[SQLValue]]?

  init(columns: [String], rows: @escaping (SQLValue) -> [[SQLValue]]?) {
    (self.columns, self.rows) = (columns, rows)
  }
}

/// SQLite's structures come first in these, so that its pointers to them are pointers to these.
private struct Table {
  var base: sqlite3_vtab = sqlite3_vtab()
  let function: Unmanaged<TableFunction>
}

private struct Scan {
  var base: sqlite3_vtab_cursor = sqlite3_vtab_cursor()
  var rows: [[SQLValue]] = []
  var position: Int = 0
}

extension Connection {
  /// `rows` gives nil if it fails.
  package func addTableFunction(
    _ name: String, columns: [String], rows: @escaping (SQLValue) -> [[SQLValue]]?
  ) throws {
    let function = TableFunction(columns: columns, rows: rows)
    callbacks.functions.append(function)
    try check(
      sqlite3_create_module(handle, name, module, Unmanaged.passUnretained(function).toOpaque()))
  }
}

private func cast<From, To>(_ pointer: UnsafeMutablePointer<From>?, to type: To.Type)
  -> UnsafeMutablePointer<To>?
{
  UnsafeMutableRawPointer(pointer)?.assumingMemoryBound(to: type)
}

private func allocate<Whole, Base>(
  _ value: Whole, into result: UnsafeMutablePointer<UnsafeMutablePointer<Base>?>?
) {
  let pointer = UnsafeMutablePointer<Whole>.allocate(capacity: 1)
  pointer.initialize(to: value)
  result?.pointee = cast(pointer, to: Base.self)
}

nonisolated(unsafe) private let module: UnsafePointer<sqlite3_module> = {
  var module = sqlite3_module()
  module.xConnect = { handle, context, _, _, result, _ in
    guard let function = context.map({ Unmanaged<TableFunction>.fromOpaque($0) }) else {
      return SQLITE_MISUSE
    }
    let columns = function.takeUnretainedValue().columns.map(\.quotedName).joined(separator: ", ")
    let status = sqlite3_declare_vtab(
      handle, "CREATE TABLE x (\(columns), arg HIDDEN, schema HIDDEN)")
    if status == SQLITE_OK { allocate(Table(function: function), into: result) }
    return status
  }
  module.xDisconnect = { table in
    cast(table, to: Table.self)?.deinitialize(count: 1).deallocate()
    return SQLITE_OK
  }
  module.xBestIndex = { table, plan in
    guard let plan,
      let count = cast(table, to: Table.self)?.pointee.function.takeUnretainedValue().columns.count
    else { return SQLITE_MISUSE }
    plan.pointee.estimatedCost = 1e9
    for index in 0..<Int(plan.pointee.nConstraint) {
      let constraint = plan.pointee.aConstraint[index]
      guard constraint.iColumn >= count, constraint.op == SQLITE_INDEX_CONSTRAINT_EQ else {
        continue
      }
      guard constraint.usable != 0 else { return SQLITE_CONSTRAINT }
      plan.pointee.aConstraintUsage[index] = sqlite3_index_constraint_usage(
        argvIndex: constraint.iColumn - Int32(count) + 1, omit: 1)
      plan.pointee.estimatedCost = 1
    }
    return SQLITE_OK
  }
  module.xOpen = { _, result in
    allocate(Scan(), into: result)
    return SQLITE_OK
  }
  module.xClose = { scan in
    cast(scan, to: Scan.self)?.deinitialize(count: 1).deallocate()
    return SQLITE_OK
  }
  module.xFilter = { cursor, _, _, count, values in
    let arguments = FunctionArguments(values: UnsafeBufferPointer(start: values, count: Int(count)))
    guard let scan = cast(cursor, to: Scan.self),
      let table = cast(cursor?.pointee.pVtab, to: Table.self),
      let rows = table.pointee.function.takeUnretainedValue().rows(
        count > 0 ? SQLValue(arguments[0]) : .null)
    else { return SQLITE_ERROR }
    (scan.pointee.rows, scan.pointee.position) = (rows, 0)
    return SQLITE_OK
  }
  module.xNext = { scan in
    cast(scan, to: Scan.self)?.pointee.position += 1
    return SQLITE_OK
  }
  module.xEof = { scan in
    cast(scan, to: Scan.self).map { $0.pointee.position < $0.pointee.rows.count } == true ? 0 : 1
  }
  module.xColumn = { cursor, context, column in
    cast(cursor, to: Scan.self).flatMap {
      $0.pointee.rows[$0.pointee.position].dropFirst(Int(column)).first
    }?.setAsResult(of: context)
    return SQLITE_OK
  }
  module.xRowid = { scan, rowID in
    rowID?.pointee = Int64(cast(scan, to: Scan.self)?.pointee.position ?? 0)
    return SQLITE_OK
  }
  let pointer = UnsafeMutablePointer<sqlite3_module>.allocate(capacity: 1)
  pointer.initialize(to: module)
  return UnsafePointer(pointer)
}()
