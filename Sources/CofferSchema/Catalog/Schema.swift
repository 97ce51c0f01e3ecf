import CofferCore
import CofferSQL

/// A catalog, indexed for lookups.
package final class Schema: Sendable {

  package let catalog: Catalog
  /// Whether a table or trigger resolves conflicts by `REPLACE`.
  package let mayReplace: Bool
  /// Tables, indexes and views, which share a namespace.
  private let relations: [Name: Catalog.Object]
  private let triggers: [Name: Catalog.Object]
  private let policies: [Name: TablePolicy]
  /// The definitions of the user's views, as each new connection runs them. The first one works them out.
  let temporaryViews: SetOnce<[String]> = SetOnce()
  /// What `misstoredTriggers` has found, since every write asks.
  let knownMisstoredTriggers: SetOnce<(names: Set<Name>, altered: Set<Name>)> = SetOnce()

  package init(_ catalog: Catalog) {
    self.catalog = catalog
    mayReplace = catalog.objects.contains {
      $0.sql.map { $0.holds(word: "replace") && SQLText($0).mayReplace } == true
    }
    policies = Dictionary(catalog.tables.map { ($0.name, $0) }) { first, _ in first }
    let named = catalog.objects.map { ($0.name, $0) }
    relations = Dictionary(named.filter { $0.1.type != .trigger }) { first, _ in first }
    triggers = Dictionary(named.filter { $0.1.type == .trigger }) { first, _ in first }
  }

  package subscript(name: Name) -> Catalog.Object? { relations[name] }

  /// The object that a new one of `type` with this name would clash with.
  package func object(named name: Name, like type: ObjectType) -> Catalog.Object? {
    type == .trigger ? triggers[name] : relations[name]
  }

  package func policy(of table: Name) -> TablePolicy? { policies[table] }

  /// The compartment of a table or an index.
  package func compartment(of name: Name) -> Compartment? { relations[name]?.compartment }

  /// Whether `name` is a table in another compartment than `table`.
  package func isElsewhere(_ name: Name, than table: Catalog.Object) -> Bool {
    compartment(of: name) ?? table.compartment != table.compartment
  }
}

extension Compartment {
  /// Where consumer-grade data goes by default.
  package static let ordinary: Compartment = Compartment(.consumerGrade, .untilFirstUnlock)

  /// What connections call this compartment's file.
  package var schemaName: String { Self.schemaNames[Int(code)] }

  private static let schemaNames: [String] = (UInt8(0)..<64).map {
    $0 == main.code ? "main" : "\(Name.reservedPrefix)\($0 & 15)\($0 >> 4)"
  }

  /// `name` in this compartment, as SQL.
  package func qualify(_ name: Name) -> String { "\(schemaName).\(name.quoted)" }
}
