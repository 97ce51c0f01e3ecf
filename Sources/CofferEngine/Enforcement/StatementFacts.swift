import CofferSQL
import CofferStorage

/// What the authorizer learned of a statement while SQLite compiled it.
package final class StatementFacts {
  /// One table or column that the user's SQL names.
  package struct Reference: Hashable {
    package let table: Name
    package let column: Name?
    /// The innermost trigger, view or subquery that names it.
    package let source: Name?
    let isTemporary: Bool
  }

  /// Whether the statement, or anything in the schema, can resolve a conflict by `REPLACE`.
  let mayReplace: Bool
  /// The foreign keys between compartments whose queues it can add to.
  @exclusivity(unchecked) var foreignKeys: Set<Int> = []
  /// By table, the columns that it or its triggers set, as far as it has been compiled.
  var updatedColumns: [Name: Set<Name>] = [:]
  var editsSystemTables: Bool = false
  /// Whether a system table is what the statement itself writes, and not one of its triggers.
  var targetsSystemTable: Bool = false
  var dropsStatistics: Bool = false
  /// Whether it would give a partial answer, or fail halfway, with an open file left out.
  var needsEveryFile: Bool = false
  var triggerCallsChanges: Bool = false
  var changesTemporarySchema: Bool = false
  /// Whether it leaves something behind in its transaction: a savepoint, or a setting.
  @exclusivity(unchecked) var changesSession: Bool = false
  /// Whether it writes although SQLite takes it for a query, as FTS4's `optimize` does.
  var writesUnseen: Bool = false
  /// Whether it involves a view, or a trigger that is not the value guard's.
  var hasOtherSources: Bool = false
  /// The guard for each bound value, if it was compiled without the guard's trigger.
  @exclusivity(unchecked) var guardedValues: [(guarded: ValueGuards.Guarded, keepsText: Bool)]?
  /// Set for a change of schema that a migration or an import has already checked.
  var isApprovedChange: Bool = false
  /// A table of it that a lock would close.
  @exclusivity(unchecked) var protectedTable: Name?

  package var reads: Set<Reference> = []
  /// Inserts and updates.
  package var writes: Set<Reference> = []
  package var inserts: Set<Reference> = []
  package var deletes: Set<Reference> = []
  /// The tables that foreign key actions between compartments may change.
  var cascades: Set<Name> = []
  /// Once set, these are final: what a virtual table runs later is its own business.
  var isCompiled: Bool = false

  @exclusivity(unchecked) package var flow: Flow = Flow()
  /// The virtual tables that it writes, which cannot have the value guard's triggers.
  @exclusivity(unchecked) var unguardedTables: [Name] = []
  /// What the audit log counts for each run.
  @exclusivity(unchecked) var accesses: [Access] = []

  /// Every table that it may read, those that the authorizer does not report too.
  var readTables: Set<Name> = []
  /// The last transaction of its connection in which it ran.
  @exclusivity(unchecked) var lastRun: Int = 0

  var writtenTables: Set<Name> { cascades.union(writes.union(deletes).map(\.table)) }

  init(mayReplace: Bool) { self.mayReplace = mayReplace }
}
