import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage

/// A transaction that another thread may want stopped.
protocol Interruptible: AnyObject {
  var isInterrupted: Bool { get }
}

/// Decides what a user's SQL may do. Coffer's own SQL is not judged.
package final class Authorizer {
  var schema: Schema
  var attached: [Compartment] = []
  /// The one that has the connection.
  @exclusivity(unchecked) unowned(unsafe) var transaction: (any Interruptible)?
  /// The tables that statements of any origin have been compiled to change, since this was last emptied.
  var writtenTables: Set<Name> = []
  /// Why the write that has the connection could not repair the `MisstoredTriggers`, if it tried.
  var triggerRepairFailure: CofferError?

  private let privateTables: Set<Name>
  private let changesSchema: Bool
  @exclusivity(unchecked) private var facts: StatementFacts?
  @exclusivity(unchecked) private var denial: CofferError?
  @exclusivity(unchecked) private var isInterruptible: Bool = false

  init(schema: Schema, privateTables: Set<Name>, changesSchema: Bool) {
    self.schema = schema
    self.privateTables = privateTables
    self.changesSchema = changesSchema
  }

  /// Compiles or steps a user's statement. Stepping is judged too: SQLite may recompile then, and
  /// virtual tables run SQL of their own.
  func judging<T>(_ facts: StatementFacts, _ body: () throws -> T) throws -> T {
    self.facts = facts
    defer {
      self.facts = nil
      if case .some = denial { denial = nil }
    }
    do {
      return try body()
    } catch {
      throw denial ?? error
    }
  }

  /// Runs statements of Coffer's own, unjudged and uninterrupted, in the middle of any other's compilation.
  func aside<T>(_ body: () throws -> T) rethrows -> T {
    let outer = (facts: facts.take(), isInterruptible: exchange(&isInterruptible, with: false))
    defer {
      facts = outer.facts
      isInterruptible = outer.isInterruptible
    }
    return try body()
  }

  /// Runs long statements of Coffer's own so that they cannot hold up a lock.
  func interruptibly<T>(_ body: () throws -> T) rethrows -> T {
    let outer = isInterruptible
    isInterruptible = true
    defer { isInterruptible = outer }
    return try body()
  }

  /// Other statements are never interrupted: a `COMMIT` could succeed and report failure.
  func shouldInterrupt() -> Bool { (facts != nil || isInterruptible) && isInterrupted }

  package var isInterrupted: Bool { transaction?.isInterrupted == true }

  var isChangesTheStatementsOwn: Bool { facts?.triggerCallsChanges == false }

  func judge(_ action: Action) -> Action.Verdict {
    if action.kind == .insert || action.kind == .update || action.kind == .delete,
      let name = action.name
    {
      writtenTables.insert(Name(name))
    }
    guard let facts else { return .allow }
    do {
      return try verdict(on: action, facts)
    } catch {
      denial = denial ?? error as? CofferError
      return .deny
    }
  }

  private func verdict(on action: Action, _ facts: StatementFacts) throws -> Action.Verdict {
    let name = Name(action.name ?? "")
    if action.kind != .function, schema.compartment(of: name)?.protection.closesOnLock == true {
      facts.protectedTable = facts.protectedTable ?? schema[name]?.table
    }
    note(action, on: name, in: facts)
    let isGuard = action.source?.hasPrefix(ValueGuards.function) == true
    if let source = action.source, !isGuard {
      facts.hasOtherSources = true
      try requireUnaltered(Name(source), facts)
    }
    if isGuard, action.kind == .select, facts.guardedValues != nil { return .skip }
    if action.kind == .savepoint || action.kind == .pragma { facts.changesSession = true }
    if Self.looksAtEveryFile(name, action.kind) { facts.needsEveryFile = true }
    switch action.kind {
    case .read where privateTables.contains(name):
      throw Self.refusal(
        "SQL cannot read records, files, the keychain or sealed appends.",
        hint: "Each has its own verbs and API.")
    case .insert where facts.isApprovedChange, .update where facts.isApprovedChange,
      .delete where facts.isApprovedChange:
      break
    case .read, .select, .other:
      break
    case .function where name == "changes":
      if action.source != nil { facts.triggerCallsChanges = true }
    case .function where name == "optimize":
      facts.writesUnseen = true
    case .insert, .update, .delete:
      return try verdict(onWriting: name, action, facts)
    case .function where name == "sqlcipher_export" || name == "load_extension":
      throw Self.refusal("SQL cannot call \(name).")
    case .function:
      break
    case .pragma:
      if name == "optimize" { facts.writesUnseen = true }
      try checkPragma(name, argument: action.detail)
    case .attach:
      throw Self.refusal("SQL cannot attach or detach a database.", hint: "Use an import.")
    case .transaction:
      throw CofferError(
        .sql, "This already runs in a transaction, which Coffer begins and ends.",
        hint: "Use a savepoint for a part that may be undone.")
    case .savepoint:
      try Self.requireUnreserved(name)
    case .create, .drop, .alter:
      try checkSchemaChange(name, action, facts)
    }
    return .allow
  }

  /// `source` may also be a common table expression that has a trigger's name.
  private func requireUnaltered(_ source: Name, _ facts: StatementFacts) throws {
    guard schema.misstoredTriggers.altered.contains(source),
      let table = schema.object(named: source, like: .trigger)?.table,
      facts.writtenTables.contains(table)
    else { return }
    let problem = "Release 1.0 stored the trigger \(source) in a way that changed its meaning"
    throw triggerRepairFailure?.at("\(problem), and it could not be corrected")
      ?? CofferError(
        .locked, "\(problem), so it could change the wrong rows.",
        hint: "Unlock the vault with its passphrase. Coffer then corrects the trigger.",
        table: table.description)
  }

  private static func looksAtEveryFile(_ name: Name, _ kind: Action.Kind) -> Bool {
    switch kind {
    case .read: name.hasPrefix("pragma_") || name == SystemTable.tableList.relation
    case .function: name.hasPrefix(RTreeCheck.function)
    default: false
    }
  }

  private func note(_ action: Action, on table: Name, in facts: StatementFacts) {
    let source = action.source.map { Name($0) }
    guard !facts.isCompiled, !table.hasPrefix(Name.reservedPrefix), !table.hasPrefix("sqlite_")
    else { return }
    guard source?.hasPrefix(Name.reservedPrefix) != true else {
      if action.kind == .update || action.kind == .delete { facts.cascades.insert(table) }
      return
    }
    if action.kind == .insert {
      facts.inserts.insert(
        StatementFacts.Reference(table: table, column: nil, source: source, isTemporary: false))
    }
    let column = action.kind == .read ? action.detail.flatMap { $0.isEmpty ? nil : Name($0) } : nil
    let reference = StatementFacts.Reference(
      table: table, column: column, source: source,
      isTemporary: action.schema == "temp" && schema[table] == nil)
    switch action.kind {
    case .read: facts.reads.insert(reference)
    case .insert, .update: facts.writes.insert(reference)
    case .delete: facts.deletes.insert(reference)
    default: break
    }
  }

  private func verdict(onWriting table: Name, _ action: Action, _ facts: StatementFacts) throws
    -> Action.Verdict
  {
    guard table.hasPrefix(Name.reservedPrefix) else {
      if action.kind == .update, let column = action.detail {
        facts.updatedColumns[table, default: []].insert(Name(column))
      }
      // A table of this name in another file can only have been planted there.
      if let home = schema.compartment(of: table), action.schema != home.schemaName {
        throw CofferError.tampered("Table \(table) has a twin outside its compartment.")
      }
      return .allow
    }
    if SystemTable.allCases.contains(where: { $0.isWritable && $0.relation == table }) {
      if action.source == nil { facts.targetsSystemTable = true }
      return .allow
    }
    guard let trigger = action.source.map({ Name($0) }), mayWrite(trigger, ownTable: table) else {
      throw Self.refusal("SQL cannot change the catalog or Coffer's other tables.")
    }
    if !facts.mayReplace, action.kind == .insert, ForeignKeyTriggers.servesOnlyReplace(table) {
      return .skip
    }
    if table == SystemTable.edits { facts.editsSystemTables = true }
    guard let number = ForeignKeyTriggers.number(in: table),
      schema.catalog.foreignKeys.indices.contains(number)
    else { return .allow }
    if action.kind == .insert, ForeignKeyTriggers.servesOnlyKeyChanges(table),
      case let key = schema.catalog.foreignKeys[number],
      !key.mayChange(bySetting: facts.updatedColumns[key.parent] ?? [])
    {
      return .skip
    }
    facts.foreignKeys.insert(number)
    return .allow
  }

  /// A user's trigger writes the tables of a key only in the steps that Coffer has added to it.
  private func mayWrite(_ trigger: Name, ownTable table: Name) -> Bool {
    if trigger.hasPrefix(Name.reservedPrefix) { return true }
    let written = schema.object(named: trigger, like: .trigger)?.sql
    return ForeignKeyTriggers.number(in: table) != nil
      && written?.holds(word: table.description.folded) != true
  }

  private func checkPragma(_ name: Name, argument: String?) throws {
    guard Pragmas.allows(name, argument: argument, inMigration: changesSchema) else {
      throw Self.refusal(
        "SQL cannot use PRAGMA \(name)\(argument == nil ? "" : " with a value").",
        hint: "Coffer owns the keys and the settings of its files.")
    }
    // SQLite answers with no rows for a table that it cannot see.
    if let table = argument.flatMap({ schema[Name($0)]?.table }),
      let compartment = schema.compartment(of: table), !attached.contains(compartment)
    {
      throw CofferError(.sql, "No such table: \(table).", table: table.description)
    }
  }

  private func checkSchemaChange(_ name: Name, _ action: Action, _ facts: StatementFacts) throws {
    if name.hasPrefix("sqlite_") || facts.isApprovedChange { return }
    try Self.requireUnreserved(name)
    try action.detail.map { try Self.requireUnreserved(Name($0)) }
    let isTheVaults = ObjectType.allCases.contains { schema.object(named: name, like: $0) != nil }
    guard action.schema == "temp", action.kind != .alter, !isTheVaults else {
      throw Self.schemaIsFixed
    }
    facts.changesTemporarySchema = true
  }

  package static let schemaIsFixed: CofferError = refusal(
    "Only a migration or an import can change the schema.",
    hint: "Put the statement in a migration, where a table gets its `-- coffer:class`.")

  package static func requireUnreserved(_ name: Name) throws {
    guard name.hasPrefix(Name.reservedPrefix) else { return }
    throw refusal("Names that begin with \(Name.reservedPrefix) are Coffer's own.")
  }

  static func refusal(_ message: String, hint: String? = nil) -> CofferError {
    CofferError(.refused, message, hint: hint)
  }
}
