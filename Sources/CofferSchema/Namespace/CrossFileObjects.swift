import CofferCore
import CofferSQL

/// The views and triggers that make several files one namespace.
///
/// SQLite stores no object that reaches into another file, but a temporary one may.
package struct CrossFileObjects {
  package let schema: Schema
  package let attached: [Compartment]

  package init(schema: Schema, attached: [Compartment]) {
    self.schema = schema
    self.attached = attached
  }

  /// Views count as open: using one fails at the closed table inside it.
  package func isOpen(_ table: Name) -> Bool {
    schema.compartment(of: table).map(attached.contains) ?? true
  }

  package var views: [String] {
    systemViews
      + (schema.temporaryViews.value ?? schema.temporaryViews.set(temporary { $0.type == .view }))
  }

  package var triggers: [String] {
    SystemTable.editDefinitions + temporary { $0.type == .trigger && $0.compartment == nil }
  }

  /// The definition of a view or trigger, under the name that `place` gives it.
  package func definition(of object: Catalog.Object, place: String) -> String? {
    guard let sql = object.sql.map(SQLText.init), let head = SchemaStatement(sql) else {
      return nil
    }
    let renamed = sql.replacing([(head.nameSpan, " \(place).\(object.name.quoted) ")])
    return Namespace.rewrite(SQLText(renamed), schema: schema)
  }

  private func temporary(_ isWanted: (Catalog.Object) -> Bool) -> [String] {
    schema.catalog.objects
      .filter { isWanted($0) && isOpen($0.table) }
      .compactMap { definition(of: $0, place: "temp") }
  }
}
