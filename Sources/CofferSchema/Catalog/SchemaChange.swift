import CofferCore
import CofferSQL

/// A change to a user's table that data outside that table may have to follow.
package enum SchemaChange {
  case renamedTable(Name, to: Name)
  /// A table was renamed and stays, and another took its name without its rows. Nothing says which of the
  /// two is meant by data that has the old name.
  case reusedName(Name, earlierTableIsNow: Name)
  case renamedColumn(Name, to: Name, table: Name)
  /// No row has moved yet.
  case willMoveTable(Name, to: Compartment)
}
