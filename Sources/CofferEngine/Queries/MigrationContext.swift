import CofferSQL

/// A migration in Swift, as the `Writer` that it is given sees it.
package protocol MigrationContext: AnyObject {
  /// How many changes of schema it has made.
  var schemaChangeCount: Int { get }

  /// Runs SQL that changes the schema or has directives. Returns false for any other.
  func run(ifEditing sql: SQL) throws -> Bool

  /// For a savepoint that is rolled back, which cannot undo a change of schema.
  func requireSchemaUnchanged(since count: Int) throws
}
