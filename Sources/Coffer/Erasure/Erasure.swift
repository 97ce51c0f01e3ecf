/// Erases one person inside one transaction.
private final class Eraser {
  /// A trigger may copy a row that is being deleted to another table of the same person.
  private static let rounds: Int = 4

  private let db: Writer
  private let subject: Subject
  private let planner: ErasurePlanner
  private var erasure: Erasure = Erasure()
  private var changedTables: Set<Name> = []

  init(_ subject: Subject, in transaction: Transaction) throws {
    db = Writer(transaction)
    self.subject = subject
    planner = try ErasurePlanner(subject, in: db)
  }

  func plan() throws -> Erasure {
    _ = try round(acting: false)
    return erasure
  }

  /// Returns the compartments that changed too.
  func erase() throws -> (Erasure, Set<Compartment>) {
    try db.execute("PRAGMA defer_foreign_keys = ON")
    guard try (0..<Self.rounds).contains(where: { _ in try !round(acting: true) }) else {
      throw CofferError(
        .refused, "A trigger keeps this person's rows from being deleted.", table: subject.table)
    }
    let compartments = try db.transaction.withConnection { connection in
      try connection.translatingErrors { try ForeignKeyChecks(connection).endTransaction() }
      try scrub(on: connection)
      return Set(connection.compartments { $0 == .write })
    }
    let total =
      erasure.deletedRows.values.reduce(0, +) + erasure.deletedRecords.values.reduce(0, +)
      + erasure.deletedFiles
    try db.transaction.audit.record(.erase, table: subject.table, count: total)
    return (erasure, compartments)
  }

  /// Returns whether it found any row.
  private func round(acting: Bool) throws -> Bool {
    let rows = try planner.markRows()
    try records(acting: acting)
    try files(acting: acting)
    erasure.deletedRows.merge(
      try SetAsideEraser(planner: planner, db: db).run(acting: acting), uniquingKeysWith: +)
    for (link, statement, count) in try planner.referencesToClear() {
      erasure.clearedReferences[link.name, default: 0] += count
      try run(statement, on: link.child.name, acting: acting)
    }
    for (table, condition, count) in rows.reversed() {
      erasure.deletedRows[table.name.description, default: 0] += count
      try run("DELETE FROM \(table.name.quoted) WHERE \(condition)", on: table.name, acting: acting)
    }
    return !rows.isEmpty
  }

  private func run(_ sql: String, on table: Name, acting: Bool) throws {
    try db.transaction.withConnection { connection in
      guard let prepared = try connection.compile(SQLText(sql)) else { return }
      try refuseCopies(in: prepared.facts, schema: connection.schema)
      changedTables.formUnion(
        prepared.facts.writes.union(prepared.facts.deletes).filter { $0.source != nil }.map(\.table)
          + [table])
      if acting { try Execution(prepared, values: [], on: connection).runToEnd() }
    }
  }

  /// A history trigger would save what is being erased where the erasure cannot find it.
  private func refuseCopies(in facts: StatementFacts, schema: Schema) throws {
    let reachable = planner.reachableTables
    for insert in facts.inserts
    where !reachable.contains(insert.table) && schema[insert.table]?.isVirtualTable == false {
      guard let trigger = insert.source,
        schema.catalog.declassifiedTriggers[trigger.description.folded] == nil,
        facts.reads.contains(where: { read in
          read.source == trigger && reachable.contains(read.table)
            && read.column.flatMap { schema.policy(of: read.table)?[$0] }?.key == .no
        })
      else { continue }
      throw CofferError(
        .refused, "The trigger \(trigger) would copy this person's data into \(insert.table).",
        hint:
          "Give that table `-- coffer:subject COLUMN of \(subject.table)`, so that it is erased too.",
        table: insert.table.description)
    }
  }

  private func records(acting: Bool) throws {
    let (condition, values) = planner.subjectsOfMarkedRows(in: RecordTable.name)
    for home in RecordTable.homes(in: try db.transaction.withConnection(\.schema.catalog)) {
      try db.transaction.withConnection { try $0.requireAttached(home) }
      let rows = "\(home.qualify(RecordTable.name)) WHERE \(condition)"
      let counts = try db.runInternal(
        "SELECT collection, count(*) AS n FROM \(rows) GROUP BY 1", values)
      for row in counts {
        try erasure.deletedRecords[row.decode("collection"), default: 0] += row.decode("n") as Int
      }
      if acting, !counts.isEmpty { _ = try db.runInternal("DELETE FROM \(rows)", values) }
    }
  }

  private func files(acting: Bool) throws {
    let (condition, values) = planner.subjectsOfMarkedRows(in: FileTable.name)
    try db.transaction.withConnection { connection in
      let table = FileTable(connection)
      try table.index.requireOpen()
      let files = try table.select(condition, values)
      erasure.deletedFiles += files.count
      if acting { try table.delete(files) }
    }
  }

  /// Covers the tables that lost no row now too: rows that were deleted earlier left traces. A
  /// full-text index only notes that words are deleted, until it is merged or rebuilt.
  private func scrub(on connection: VaultConnection) throws {
    let schema = connection.schema
    changedTables.formUnion(planner.reachableTables)
    let triggers = schema.catalog.objects.filter {
      $0.type == .trigger && changedTables.contains($0.table)
    }
    changedTables.formUnion(
      triggers.flatMap { SQLText($0.sql ?? "").names }.filter {
        schema[$0]?.isFullTextIndex == true
      })
    for error in changedTables.compactMap(connection.absence) { throw error }
    for index in schema.catalog.objects where index.isFullTextIndex {
      let isStale = index.contentTable.map(changedTables.contains) ?? false
      guard isStale || changedTables.contains(index.name) else { continue }
      changedTables.insert(index.name)
      for command in isStale ? ["rebuild", "optimize"] : ["optimize"] {
        try connection.translatingErrors {
          try connection.sqlite.run(
            "INSERT INTO \(index.name.quoted) (\(index.name.quoted)) VALUES ('\(command)')")
        }
      }
    }
    let virtual = changedTables.filter { schema[$0]?.isVirtualTable == true }
    let stored = schema.catalog.objects.filter { object in
      object.type == .table && !object.isVirtualTable
        && (changedTables.contains(object.name)
          || object.isImplied
            && virtual.contains { object.name.hasPrefix($0.description.folded + "_") })
    }
    // A box that was merged long ago would still open with its compartment's key.
    var own = [(AppendQueue.name, Compartment.main), (NameIndex.name, .main)]
    own += RecordTable.homes(in: schema.catalog).map { (RecordTable.name, $0) }
    own += connection.attached.map { (FileTable.name, $0) }
    own += SetAsideTable(connection).openHomes.map { (SetAsideTable.name, $0) }
    try connection.rewrite(
      stored.compactMap { table in table.compartment.map { (table.name, $0) } }
        + own)
  }
}

extension Vault {
  /// What `erase(_:)` would take away. It changes nothing, and throws as that would.
  public func planErasure(of subject: Subject) async throws -> Erasure {
    try await scheduler.runAfterMerging(.write, countsAsActivity: false) {
      try Eraser(subject, in: $0).plan()
    }
  }

  /// Removes a person from every table, collection, file and pending append, in one commit, and then from the logs and
  /// full-text indexes, so that even a holder of the keys finds nothing.
  ///
  /// It follows foreign keys to the person's rows, and never into another person's row: there it
  /// clears the reference, or throws `refused`. If it needs a closed compartment, it throws `locked`
  /// and changes nothing.
  ///
  /// ```swift
  /// try await vault.erase(Subject(table: "patients", key: 17))
  /// ```
  @discardableResult
  public func erase(_ subject: Subject) async throws -> Erasure {
    let (erasure, compartments) = try await scheduler.runAfterMerging(
      .write, countsAsActivity: false
    ) {
      try Eraser(subject, in: $0).erase()
    }
    try await scheduler.emptyLogs(of: compartments)
    return erasure
  }
}
