/// SQLite's `rtreecheck` looks for its table in the main file. `Namespace` sends each call to
/// `function`, which passes it on with the table's own file.
enum RTreeCheck {
  static let name: Name = "rtreecheck"
  static let function: String = Name.reservedPrefix + "rtreecheck"

}
