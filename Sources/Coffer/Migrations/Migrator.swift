import FoundationEssentials

/// Applies migrations, each as one atomic commit.
struct Migrator: Sendable {
  let placement: Placement
  let defaultClassification: Classification?

  /// The compartments that `file` may need, which must exist before its transaction begins.
  func compartments(for file: MigrationFile) -> Set<Compartment> {
    Set(
      file.steps.compactMap { step in
        guard let head = SchemaStatement(step.sql), head.verb == .create, head.type == .table,
          !head.isTemporary
        else { return nil }
        return try? policy(for: head.name, step.directives).compartment
      })
  }

  /// Returns false if another task got there first.
  func apply(_ file: MigrationFile, of folder: MigrationFolder, in transaction: Transaction) throws
    -> Bool
  {
    let editor = try SchemaEditor(transaction)
    let pending = try MigrationPlan(folder, history: editor.migrations).pending()
    guard pending.first?.version == file.version else { return false }
    for step in file.steps where !Self.isCoffersJob(step.sql) {
      do {
        try editor.run(step.sql) { try policy(for: $0, step.directives) }
      } catch var error as CofferError {
        let statement = step.sql.redacted
        error.message += " In: \(statement.prefix(60))\(statement.count > 60 ? "…" : ";")"
        throw error.at("\(file.path):\(step.line)")
      }
    }
    let record = Catalog.Migration(
      version: file.version.description, name: file.name, checksum: file.checksum,
      appliedAt: Date().formatted(.iso8601))
    try locating(file.path) { try editor.finish { $0.migrations.append(record) } }
    return true
  }

  /// Files written for other tools begin their own transaction and turn foreign keys off.
  private static func isCoffersJob(_ sql: SQLText) -> Bool {
    let control = TransactionControl(sql)
    return control == .begin || control == .commit
      || (sql.is(0, "pragma") && sql.is(1, anyOf: "foreign_keys", "defer_foreign_keys"))
  }

  private func policy(for table: Name, _ directives: Directives) throws -> TablePolicy {
    guard let classification = directives.classification ?? defaultClassification else {
      throw CofferError(
        .refused, "Table \(table) has no class.",
        hint: "Put `-- coffer:class highly-sensitive`, `sensitive` or `consumer-grade` above it.",
        table: table.description)
    }
    return TablePolicy(
      name: table,
      compartment: try placement.compartment(for: table, classification, directives.protection))
  }
}

/// The storage policy as it applies to one vault.
struct Placement: Sendable {
  let policy: StoragePolicy
  let hasPassphrase: Bool

  func compartment(
    for table: Name, _ classification: Classification, _ protection: ProtectionClass?
  )
    throws -> Compartment
  {
    try policy.compartment(
      for: table.description, classification: classification, protection: protection,
      vaultHasPassphrase: hasPassphrase)
  }
}
