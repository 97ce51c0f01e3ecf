/// The tables in which Coffer keeps records, keychain items, files and sealed appends.
/// docs/format.md is the specification.
enum OwnTables {
  /// SQL may not read these.
  static let secret: Set<Name> = [
    RecordTable.name, KeychainTable.name, FileTable.name, FileTable.chunks, NameIndex.name,
    AppendQueue.name, AppendQueue.keyTable, SetAsideTable.name, InstallMarker.table,
  ]

  static func create(in compartment: Compartment, on connection: Connection) throws {
    var definitions = KeychainTable.definitions + FileTable.definitions
    if compartment == .main {
      definitions += NameIndex.definitions + AppendQueue.definitions + InstallMarker.definitions
    }
    if compartment.protection != .none { definitions += RecordTable.definitions }
    if compartment.protection == .completeUnlessOpen { definitions += SetAsideTable.definitions }
    for definition in definitions { try connection.run(definition) }
    if compartment.protection == .completeUnlessOpen { try AppendQueue.createKey(on: connection) }
  }

  /// Keeps what names a table in step with its new name. Every compartment is attached.
  static func rename(table old: Name, to new: Name, on connection: VaultConnection) throws {
    for home in connection.attached {
      var columns = [(FileTable.name, "subject_table")]
      if home.protection != .none { columns.append((RecordTable.name, "subject_table")) }
      if home.protection == .completeUnlessOpen { columns.append((SetAsideTable.name, "tbl")) }
      for (table, column) in columns {
        try connection.runInternal(
          "UPDATE \(home.qualify(table)) SET \(column) = ? WHERE \(column) = ?",
          [.text(new.description), .text(old.description)])
      }
    }
  }
}

extension VaultConnection {
  /// Runs SQL of Coffer's own, which is neither judged nor audited.
  @discardableResult
  func runInternal(_ sql: String, _ values: [SQLValue] = []) throws -> [Row] {
    try runInternal(sql) { try $0.rows(values) }
  }

  func runInternal<T>(_ sql: String, _ body: (Statement) throws -> T) throws -> T {
    let result = try translatingErrors { try body(sqlite.cached(sql)) }
    try checkPages()
    return result
  }

  /// Counts a use for the audit log, if the class is audited.
  func note(_ event: AuditEntry.Event, of label: Name, in home: Compartment) {
    guard let access = Access(event, of: label, home.classification) else { return }
    tally.add(access)
  }

  func requireAttached(_ compartment: Compartment) throws {
    guard !attached.contains(compartment) else { return }
    throw faults[compartment] ?? CofferError.locked(compartment)
  }
}

extension Scheduler {
  /// Gives `compartment` a file, and signs a catalog that lists it and has `amend`'s changes.
  func addToCatalog(
    _ compartment: Compartment, amend: @escaping @Sendable (inout Catalog) -> Void = { _ in }
  ) async throws {
    _ = try store.layout.file(compartment)
    do {
      try await run(.schemaChange(using: [compartment])) { transaction in
        var (catalog, attached) = try transaction.withConnection {
          ($0.schema.catalog, $0.attached)
        }
        amend(&catalog)
        catalog.compartments = attached
        catalog.generation += 1
        try transaction.withConnection { try catalog.noteSchemaDigests(on: $0) }
        try transaction.commit(with: catalog)
      }
    } catch let error as CofferError where error == .schemaNeedsUnlock {
      throw CofferError(
        .locked, "The first use of \(compartment) for this needs the vault unlocked.",
        hint: "Unlock the vault first.", compartment: compartment)
    }
  }

  /// Does nothing if the compartment has a file.
  func provide(_ compartment: Compartment) async throws {
    guard try await !catalog().compartments.contains(compartment) else { return }
    try await addToCatalog(compartment)
  }
}

extension Catalog {
  mutating func noteSchemaDigests(on connection: VaultConnection) throws {
    for compartment in compartments where compartment.protection == .none {
      schemaDigests[compartment.fileName] = try CompartmentFile.schemaDigest(
        on: connection.sqlite, of: compartment)
    }
  }
}
