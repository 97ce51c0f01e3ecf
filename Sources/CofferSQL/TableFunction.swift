import CSQLCipher
import CofferCore

/// A read-only table whose rows may depend on an argument, as in `SELECT * FROM name('x')`.
private final class TableFunction {
  let declaration: String
  /// How many columns come before those for the arguments.
  let width: Int32
  let rows: (SQLValue) throws -> [[SQLValue]]
  unowned let callbacks: Callbacks

  init(
    columns: String, arguments: [String], rows: @escaping (SQLValue) throws -> [[SQLValue]],
    callbacks: Callbacks
  ) {
    let all = [columns] + arguments.map { "\($0) HIDDEN" }
    declaration = "CREATE TABLE x (\(all.joined(separator: ", ")))"
    width = Int32(SQLText("(\(columns))").items(inGroupAt: 0).count)
    self.rows = rows
    self.callbacks = callbacks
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
  /// `columns` is as in `CREATE TABLE`. `rows` gets the first argument, or NULL, and the others are
  /// ignored. A `CofferError` that it throws becomes the statement's. Rowids count from 1.
  package func addTableFunction(
    _ name: String, columns: String, arguments: [String] = [],
    rows: @escaping (SQLValue) throws -> [[SQLValue]]
  ) throws {
    let function = TableFunction(
      columns: columns, arguments: arguments, rows: rows, callbacks: callbacks)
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
    let status = sqlite3_declare_vtab(handle, function.takeUnretainedValue().declaration)
    if status == SQLITE_OK { allocate(Table(function: function), into: result) }
    return status
  }
  module.xDisconnect = { table in
    cast(table, to: Table.self)?.deinitialize(count: 1).deallocate()
    return SQLITE_OK
  }
  module.xBestIndex = { table, plan in
    guard let plan,
      let width = cast(table, to: Table.self)?.pointee.function.takeUnretainedValue().width
    else { return SQLITE_MISUSE }
    plan.pointee.estimatedCost = 1e9
    var passed: Int32 = 0
    for index in 0..<Int(plan.pointee.nConstraint) {
      let constraint = plan.pointee.aConstraint[index]
      guard constraint.iColumn >= width, constraint.op == SQLITE_INDEX_CONSTRAINT_EQ else {
        continue
      }
      guard constraint.usable != 0 else { return SQLITE_CONSTRAINT }
      passed += 1
      plan.pointee.aConstraintUsage[index] = sqlite3_index_constraint_usage(
        argvIndex: passed, omit: 1)
      // The plan's number says which of the values passed is the first argument.
      if constraint.iColumn == width { plan.pointee.idxNum = passed }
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
  module.xFilter = { cursor, plan, _, count, values in
    let arguments = FunctionArguments(values: UnsafeBufferPointer(start: values, count: Int(count)))
    guard let scan = cast(cursor, to: Scan.self),
      let table = cast(cursor?.pointee.pVtab, to: Table.self)
    else { return SQLITE_MISUSE }
    let function = table.pointee.function.takeUnretainedValue()
    do {
      scan.pointee.rows = try function.rows(plan > 0 ? SQLValue(arguments[Int(plan) - 1]) : .null)
    } catch {
      function.callbacks.functionFailure = error as? CofferError
      return SQLITE_ERROR
    }
    scan.pointee.position = 0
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
    rowID?.pointee = Int64(cast(scan, to: Scan.self)?.pointee.position ?? 0) + 1
    return SQLITE_OK
  }
  let pointer = UnsafeMutablePointer<sqlite3_module>.allocate(capacity: 1)
  pointer.initialize(to: module)
  return UnsafePointer(pointer)
}()
