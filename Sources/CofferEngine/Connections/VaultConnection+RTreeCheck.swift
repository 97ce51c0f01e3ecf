import CofferSQL
import CofferSchema

extension VaultConnection {
  /// Adds `RTreeCheck.function`.
  func addRTreeCheck() throws {
    try sqlite.addFunction(RTreeCheck.function, arity: -1) { [unowned self] given in
      var arguments = (0..<given.count).map { SQLValue(given[$0]) }
      let names = arguments.map { Name(String(sqlValue: $0) ?? "") }
      if let table = names.last, names.count == 1 || names == ["main", table],
        let file = schema.compartment(of: table)
      {
        if let error = absence(of: table) { throw error }
        arguments = [.text(file.schemaName), .text(table.description)]
      }
      let places = arguments.map { _ in "?" }.joined(separator: ", ")
      return try sqlite.rows("SELECT \(RTreeCheck.name)(\(places))", arguments).first?.values.first
        ?? .null
    }
  }
}
