/// Chooses the migrations that share a commit.
///
/// Each commit stores the whole catalog in every file. One commit for each migration would therefore make a long
/// history quadratic, so the number that share one grows with the catalog.
enum MigrationBatch {
  /// No migration joins a batch that has run for this long, and one that takes as long by itself is run alone.
  static let timeLimit: Duration = .milliseconds(100)
  private static let catalogEntriesPerMigration: Int = 20

  /// The first of `units`, and those that may follow it.
  static func first(
    of units: ArraySlice<MigrationUnit>, _ direction: Migrator.Direction, in catalog: Catalog
  ) -> [MigrationUnit] {
    let most = 1 + (catalog.migrations.count + catalog.objects.count) / catalogEntriesPerMigration
    let count = units.prefix(most).prefix { mayShare(direction == .up ? $0.up : $0.down) }.count
    return Array(units.prefix(max(1, count)))
  }

  /// Whether it can be rolled back and run again unnoticed, and leaves its connection as it found it.
  private static func mayShare(_ body: MigrationUnit.Body?) -> Bool {
    guard case .sql(let script) = body else { return false }
    return script.steps.allSatisfy { step in
      guard step.directives.declassifyReason == nil, step.directives.amendments.isEmpty else {
        return false
      }
      if let head = SchemaStatement(step.sql) { return !head.isTemporary }
      return step.sql.tokens.isEmpty || ScriptRunner.isCoffersJob(step.sql)
        || step.sql.is(0, anyOf: "insert", "replace", "update", "delete", "select", "with")
    }
  }
}
