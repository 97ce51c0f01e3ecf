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

  /// Returns its warnings; nil if another task got there first.
  func apply(_ file: MigrationFile, of folder: MigrationFolder, in transaction: Transaction) throws
    -> [Notice]?
  {
    let editor = try SchemaEditor(transaction)
    let pending = try MigrationPlan(folder, history: editor.migrations).pending()
    guard pending.first?.version == file.version else { return nil }
    for step in file.steps {
      for amendment in step.directives.amendments {
        try locating("\(file.path):\(amendment.line)") {
          try editor.amend(amendment.table, amendment.rules.apply)
        }
      }
      guard !step.sql.tokens.isEmpty, !Self.isCoffersJob(step.sql) else { continue }
      do {
        try run(step, with: editor, in: transaction)
      } catch var error as CofferError {
        let statement = step.sql.redacted
        error.message += " In: \(statement.prefix(60))\(statement.count > 60 ? "…" : ";")"
        throw error.at("\(file.path):\(step.line)")
      }
    }
    let record = Catalog.Migration(
      version: file.version.description, name: file.name, checksum: file.checksum,
      appliedAt: Date().formatted(.iso8601))
    return try locating(file.path) { try editor.finish { $0.migrations.append(record) } }
  }

  private func run(
    _ step: MigrationFile.Step, with editor: SchemaEditor, in transaction: Transaction
  ) throws {
    let run = { try editor.run(step.sql) { try policy(for: $0, step.directives) } }
    guard let reason = step.directives.declassifyReason else { return try run() }
    try Writer(transaction).declassify(reason: reason, run)
    if let head = SchemaStatement(step.sql), head.verb == .create, head.type == .trigger {
      editor.declassify(trigger: head.name, reason: reason)
    }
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
    var policy = TablePolicy(
      name: table,
      compartment: try placement.compartment(
        for: table, classification, directives.protection,
        acceptsRisk: directives.acceptedRisk != nil),
      retention: directives.classification == nil ? .forever : nil)
    policy.acceptedRisk = classification == .sensitive ? directives.acceptedRisk : nil
    directives.rules.apply(to: &policy)
    guard classification != .highlySensitive || policy.retention != nil else {
      throw CofferError(
        .refused,
        "Table \(table) is highly sensitive, and does not say how long its rows are kept.",
        hint: "Add `-- coffer:retain N days after COLUMN`, or `-- coffer:retain forever`.",
        table: table.description)
    }
    return policy
  }
}
