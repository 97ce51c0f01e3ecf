import CofferCore
import CofferSQL

/// A change to a user's table that data outside that table may have to follow.
package enum SchemaChange {
  case renamedTable(Name, to: Name)
  case renamedColumn(Name, to: Name, table: Name)
  /// No row has moved yet.
  case willMoveTable(Name, to: Compartment)
}
