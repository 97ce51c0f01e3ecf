import CofferSQL

/// Triggers that release 1.0 stored in a file, although only a temporary one can do what they say.
///
/// They must be taken out of the file. Telling SQLite to ignore stored triggers is no remedy: it then
/// also ignores those on temporary views and tables, which keys between compartments depend on.
package struct MisstoredTriggers: Sendable {
  package let names: Set<Name>
  /// Those that may act on other rows than they say, because 1.0 dropped `main.` before the name of any table.
  package let altered: Set<Name>

  package func contains(_ object: Catalog.Object) -> Bool {
    object.type == .trigger && names.contains(object.name)
  }

  /// Drops them from the files, which `sqlite` has attached, and lists them in `catalog` as temporary.
  package func makeTemporary(in catalog: inout Catalog, on sqlite: Connection) throws {
    for (index, object) in catalog.objects.enumerated() where contains(object) {
      guard let home = catalog.objects[index].compartment.take() else { continue }
      try sqlite.run("DROP TRIGGER IF EXISTS \(home.qualify(object.name))")
    }
  }
}

extension Schema {
  /// There are none unless release 1.0 made the last change of schema.
  package var misstoredTriggers: MisstoredTriggers {
    let found = knownMisstoredTriggers.value ?? knownMisstoredTriggers.set(findMisstoredTriggers())
    return MisstoredTriggers(names: found.names, altered: found.altered)
  }

  private func findMisstoredTriggers() -> (names: Set<Name>, altered: Set<Name>) {
    let triggers = catalog.objects.filter { $0.type == .trigger && $0.compartment != nil }
      .map { (name: $0.name, sql: SQLText($0.sql ?? "")) }
      .filter { !Namespace($0.sql, object: { self[$0] }).isPortable }
    let altered = triggers.filter { _, sql in
      sql.tokens.indices.contains {
        sql.is($0 + 1, ".") && sql.name(at: $0) == "main"
          && sql.name(at: $0 + 2).flatMap { self[$0] } != nil
      }
    }
    return (Set(triggers.map(\.name)), Set(altered.map(\.name)))
  }
}
