extension Vault {
  /// Applies the migrations in `directory` that the vault has not had, and returns those.
  ///
  /// Each is one atomic commit over all compartments. If one fails, those before it stay applied.
  /// The vault must be unlocked, unless there is nothing to apply.
  ///
  /// ```swift
  /// try await vault.migrate(from: "Schemas")
  /// ```
  ///
  /// - Parameters:
  ///   - directory: Holds files named `<number>_<name>.sql`.
  ///   - defaultClassification: For tables with no `class` directive, which are otherwise refused.
  ///   - didApply: Called after each commit.
  @discardableResult
  public func migrate(
    from directory: String, defaultClassification: Classification? = nil,
    didApply: (Migration) -> Void = { _ in }
  ) async throws -> [Migration] {
    let folder = try await folder(at: directory)
    let migrator = Migrator(placement: placement, defaultClassification: defaultClassification)
    var applied: [Migration] = []
    for file in try await plan(for: folder).pending() {
      let kind = Transaction.Kind.schemaChange(using: migrator.compartments(for: file))
      let warnings = try await scheduler.runAfterMerging(kind) {
        try migrator.apply(file, of: folder, in: $0)
      }
      guard let warnings else { continue }
      for warning in warnings { configuration.onNotice(warning) }
      let migration = Migration(version: file.version.description, name: file.name, state: .applied)
      applied.append(migration)
      didApply(migration)
    }
    return applied
  }

  /// Every migration that is in `directory` or in the vault's history, in order. Works while locked.
  public func migrations(in directory: String) async throws -> [Migration] {
    let folder = try await folder(at: directory)
    return try await plan(for: folder).entries.map(\.migration)
  }

  private func folder(at path: String) async throws -> MigrationFolder {
    let kinds = configuration.classifier.knownKinds
    return try await scheduler.workers.run { try MigrationFolder(path, kinds: kinds) }
  }

  private func plan(for folder: MigrationFolder) async throws -> MigrationPlan {
    MigrationPlan(folder, history: try await scheduler.catalog().migrations)
  }
}
