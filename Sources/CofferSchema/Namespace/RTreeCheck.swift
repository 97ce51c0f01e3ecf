import CofferSQL

/// SQLite's `rtreecheck` looks for its table in the main file. `Namespace` sends each call to
/// `function`, which passes it on with the table's own file.
package enum RTreeCheck {
  package static let name: Name = "rtreecheck"
  package static let function: String = Name.reservedPrefix + "rtreecheck"

}
