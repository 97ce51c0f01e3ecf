import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage

/// The statement needs a compartment that a partial reader leaves out.
struct NeedsFullReader: Error {
  /// What to say if that compartment has closed since the read began.
  var ifLocked: CofferError?
}

/// SQLite sees only the files that are attached, so its errors may name the wrong cause.
extension VaultConnection {
  /// Gives the true cause of a failure: a closed table is not missing, and a page that failed its
  /// check is no mistake in the SQL. A lock or a cancellation interrupts `body`.
  package func translatingErrors<T>(_ body: () throws -> T) throws -> T {
    do {
      return try authorizer.interruptibly(body)
    } catch let error as CofferError {
      if error.code == .sql, let table = error.table {
        let bare = table.split(separator: ".", maxSplits: 1).last.map(String.init) ?? table
        throw absence(of: Name(table)) ?? absence(of: Name(bare))
          ?? CofferError(
            .sql, error.message,
            hint: bare.closest(in: schema.catalog.tables.map(\.name.description)).map {
              "Did you mean \($0)?"
            })
      }
      if error.code == .damaged || error.code == .io { isReusable = false }
      if [.sql, .damaged, .constraint].contains(error.code) { try checkPages(force: true) }
      throw error
    }
  }

  /// Why this connection cannot see a table that the catalog has.
  package func absence(of table: Name) -> (any Error)? {
    guard let object = schema[table], let compartment = object.compartment,
      !attached.contains(compartment)
    else { return nil }
    if let fault = faults[compartment] { return fault }
    let locked = CofferError.locked(table: object.table, in: compartment)
    let isOpenElsewhere = role == .partialReader && layout.hasKey(for: compartment)
    return isOpenElsewhere ? NeedsFullReader(ifLocked: locked) : locked
  }
}
