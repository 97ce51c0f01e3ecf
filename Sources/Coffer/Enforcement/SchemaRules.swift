/// What must hold of a schema before a migration or an import may commit it.
enum SchemaRules {
  static func check(_ catalog: Catalog, after earlier: Catalog) throws {
    let schema = Schema(catalog)
    for old in earlier.tables {
      guard let new = schema.compartment(of: old.name), schema[old.name]?.type == .table,
        new.classification < old.compartment.classification
          || new.protection < old.compartment.protection
      else { continue }
      throw CofferError(
        .refused, "Table \(old.name) was \(old.compartment), and would end up \(new).",
        hint: "Give the table that replaces it the same class and protection.",
        table: old.name.description)
    }
    for index in catalog.objects {
      guard let content = index.contentTable, let home = schema.compartment(of: content),
        home != index.compartment
      else { continue }
      throw CofferError(
        .refused, "Table \(index.name) holds the words of \(content), which is \(home).",
        hint: "Give both the same class and protection.", table: index.name.description)
    }
  }
}
