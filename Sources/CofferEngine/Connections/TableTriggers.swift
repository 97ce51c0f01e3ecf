import CofferCore
import CofferSQL
import CofferSchema

/// Gives a writing connection the temporary triggers of the value guard, and of the keys between compartments.
///
/// All of them for a large schema would take seconds, so a table gets its own when a statement that changes it is
/// first compiled. That is inside a transaction, whose rollback removes them, and SQLite would then compile the
/// statement again without them. So `restore` must follow every rollback.
final class TableTriggers {
  /// Definitions that were run together, and the version of the temporary schema after them.
  private struct Batch {
    let definitions: [String]
    let version: Int32
  }

  /// SQLite's cost for each further definition grows with those that it has. Past this many, all go in at once.
  private static let mostOneByOne: Int = 600

  /// The foreign keys, by their places in the catalog, whose queues exist.
  private(set) var keys: Set<Int> = []

  /// Ends the connection's transaction, and keeps it from having another.
  var didFail: () -> Void = {}

  private let sqlite: Connection
  private let authorizer: Authorizer
  private let guards: ValueGuards
  /// Nil while no trigger is wanted.
  private var objects: CrossFileObjects?
  private var keysOfTable: [Name: [Int]] = [:]
  private var tables: Set<Name> = []
  private var definitionCount: Int = 0
  private var uncommitted: [Batch] = []
  private var hasAll: Bool = false

  init(on sqlite: Connection, authorizer: Authorizer, guards: ValueGuards) {
    self.sqlite = sqlite
    self.authorizer = authorizer
    self.guards = guards
    sqlite.setRecompileCheck { [weak self] in try self?.installForWrittenTables() ?? false }
  }

  /// Any earlier triggers are gone.
  func start(for objects: CrossFileObjects, enforcingKeys: Bool) {
    stop()
    self.objects = objects
    guards.cover(objects)
    for (number, key) in objects.schema.catalog.foreignKeys.enumerated() where enforcingKeys {
      keysOfTable[key.child, default: []].append(number)
      keysOfTable[key.parent, default: []].append(number)
    }
  }

  /// Installs no more, and leaves those that are there to the caller.
  func stop() {
    objects = nil
    keysOfTable = [:]
    tables = []
    keys = []
    definitionCount = 0
    uncommitted = []
    hasAll = false
  }

  /// A few milliseconds at the start are better than a change of schema in a transaction.
  func installAllIfFew() throws {
    guard let catalog = objects?.schema.catalog,
      catalog.tables.count + 8 * catalog.foreignKeys.count <= 100
    else { return }
    try install(for: catalog.tables.map(\.name))
    hasAll = true
  }

  /// For a cursor that is about to be opened. A change of schema would abort it, and so would a rollback to a
  /// savepoint, unless SQLite has read the schema again since the last change.
  func installAll() throws {
    guard !hasAll, let catalog = objects?.schema.catalog else { return }
    hasAll = true
    try run(definitions(for: catalog.tables.map(\.name)), inBulk: true)
  }

  /// Puts back what a rollback has removed. Outside a transaction, that is for good.
  func restore() throws {
    guard !uncommitted.isEmpty else { return }
    try authorizer.aside {
      let version = try sqlite.temporarySchemaVersion()
      let lost = uncommitted.filter { $0.version > version }.flatMap(\.definitions)
      uncommitted.removeAll { $0.version > version || !sqlite.isInTransaction }
      guard !lost.isEmpty else { return }
      try sqlite.rereadSchemas()
      try run(lost, inBulk: hasAll)
    }
  }

  /// Returns whether the statement that was just compiled lacks a trigger that is there now.
  private func installForWrittenTables() throws -> Bool {
    guard !authorizer.writtenTables.isEmpty else { return false }
    let written = exchange(&authorizer.writtenTables, with: [])
    guard !hasAll, let schema = objects?.schema else { return false }
    let wanted = written.filter { !tables.contains($0) && schema.policy(of: $0) != nil }
    guard !wanted.isEmpty else { return false }
    let newKeys = wanted.flatMap { keysOfTable[$0] ?? [] }.count { !keys.contains($0) }
    if definitionCount + 16 * newKeys > Self.mostOneByOne {
      try installAll()
    } else {
      try install(for: Array(wanted))
    }
    return true
  }

  private func install(for wanted: [Name]) throws {
    try run(definitions(for: wanted), inBulk: false)
  }

  /// What those tables still lack, which from now on they count as having.
  private func definitions(for wanted: [Name]) -> [String] {
    guard let objects else { return [] }
    let new = wanted.filter { tables.insert($0).inserted }
    let numbers = new.flatMap { keysOfTable[$0] ?? [] }.filter { keys.insert($0).inserted }
    let attached = CrossFileObjects(
      schema: objects.schema,
      attached: objects.attached.filter { sqlite.hasFile(named: $0.schemaName) })
    let definitions =
      new.filter(attached.isOpen).flatMap(guards.triggers(on:))
      + numbers.sorted().map { ForeignKeyTriggers($0, in: objects.schema) }.flatMap {
        $0.definitions(
          childIsOpen: attached.isOpen($0.key.child), parentIsOpen: attached.isOpen($0.key.parent))
      }
    definitionCount += definitions.count
    return definitions
  }

  /// If this fails, the connection is given up: nothing may be written with half of its triggers.
  private func run(_ definitions: [String], inBulk: Bool) throws {
    do {
      try authorizer.aside {
        if inBulk {
          try sqlite.defineInBulk(definitions)
        } else {
          for definition in definitions { try sqlite.run(definition) }
        }
        guard sqlite.isInTransaction else { return }
        uncommitted.append(
          Batch(definitions: definitions, version: try sqlite.temporarySchemaVersion()))
      }
    } catch {
      didFail()
      throw error
    }
  }
}
