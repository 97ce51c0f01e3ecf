/// SQLite's `rtreecheck` looks for its table in the main file. `Namespace` sends each call here,
/// and this passes it on with the table's own file.
enum RTreeCheck {
  static let name: Name = "rtreecheck"
  static let function: String = Schema.reservedPrefix + "rtreecheck"

  static func add(to connection: VaultConnection) throws {
    try connection.sqlite.addFunction(function, arity: -1) { [unowned connection] given in
      var arguments = (0..<given.count).map { SQLValue(given[$0]) }
      let names = arguments.map { Name(String(sqlValue: $0) ?? "") }
      if let table = names.last, names.count == 1 || names == ["main", table],
        let file = connection.schema.compartment(of: table)
      {
        if let error = connection.absence(of: table) { throw error }
        arguments = [.text(file.schemaName), .text(table.description)]
      }
      let places = arguments.map { _ in "?" }.joined(separator: ", ")
      return try connection.sqlite.rows("SELECT \(name)(\(places))", arguments).first?.values.first
        ?? .null
    }
  }
}
