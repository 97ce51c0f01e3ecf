import CofferSQL
import CofferSchema

/// Puts views and triggers in place while a schema is being changed, and takes them away again.
///
/// They are absent during each change: SQLite would check and rewrite them file by file, and the
/// model has already done that for the whole.
struct ObjectInstaller {
  private var installed: [(type: ObjectType, place: String, name: Name)]
  /// Whether everything in the schema as it is now has been installed.
  private(set) var isCurrent: Bool = false

  init(stored catalog: Catalog) {
    installed = catalog.objects.filter { $0.type == .trigger }.compactMap { trigger in
      trigger.compartment.map { (.trigger, $0.schemaName, trigger.name) }
    }
  }

  mutating func uninstall(from connection: VaultConnection) throws {
    connection.triggers.stop()
    let guards = try connection.sqlite.rows(
      "SELECT name FROM sqlite_temp_schema WHERE type = 'trigger' AND name GLOB ?",
      [.text(ValueGuards.function + "_*")])
    installed += try guards.map { (.trigger, "temp", Name(try $0.decode(String.self))) }
    for object in installed.reversed() {
      try connection.sqlite.run(
        "DROP \(object.type) IF EXISTS \(object.place).\(object.name.quoted)")
    }
    installed = []
    isCurrent = false
  }

  mutating func install(_ catalog: Catalog, on connection: VaultConnection) throws {
    try uninstall(from: connection)
    connection.authorizer.schema = Schema(catalog)
    connection.statements.removeIdle()

    let objects = CrossFileObjects(schema: connection.schema, attached: connection.attached)
    let stored = catalog.objects.filter { $0.type == .trigger }.compactMap { trigger in
      trigger.compartment.flatMap { objects.definition(of: trigger, place: $0.schemaName) }
    }
    for definition in stored + objects.views + objects.triggers {
      try connection.sqlite.run(definition)
      guard let head = SchemaStatement(SQLText(definition)) else { continue }
      installed.append((head.type, head.schema?.description ?? "temp", head.name))
    }
    connection.triggers.start(for: objects, enforcingKeys: false)
    isCurrent = true
  }
}
