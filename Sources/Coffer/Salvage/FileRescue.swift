/// Builds one compartment's file afresh: its tables from the catalog, and their rows from what is left of the old one.
struct FileRescue {
  /// The tables of a virtual table that can be made again from its others.
  private static let derivedShadows: [String] = [
    "data", "idx", "docsize", "segments", "segdir", "stat", "parent",
  ]

  /// Nil if nothing is left.
  let source: CompartmentImage?
  let target: CompartmentFile
  let schema: Schema
  let extensions: SQLExtensions
  /// What a verification has found wrong with it that no damaged page explains.
  let finding: String?
  let progress: VaultJob.Progress

  private var fileName: String { target.compartment.fileName }

  /// Returns what is lost, and the tables that have lost anything, even what can be made again.
  func run() throws -> (losses: [Salvage.Loss], broken: Set<Name>) {
    try target.create(filling: createTables)
    let sqlite = try target.open()
    defer { sqlite.close() }
    try sqlite.add(extensions)
    try sqlite.enforceNothing()
    return try sqlite.withoutJournal(in: ["main"]) { try fill(sqlite) }
  }

  private func createTables(on sqlite: Connection) throws {
    try sqlite.add(extensions)
    try FeatureHooks.standard.createTables(target.compartment, sqlite)
    let objects = schema.catalog.objects.filter {
      $0.compartment == target.compartment && !$0.isImplied
    }
    for object in objects where object.type != .trigger {
      try object.sql.map {
        try sqlite.run(ReferenceClauses($0).removing { schema.isElsewhere($0, than: object) })
      }
    }
    let triggers = CrossFileObjects(schema: schema, attached: [target.compartment])
    for object in objects
    where object.type == .trigger && !schema.misstoredTriggers.contains(object) {
      try triggers.definition(of: object, place: "main").map { try sqlite.run($0) }
    }
  }

  private func fill(_ sqlite: Connection) throws -> (losses: [Salvage.Loss], broken: Set<Name>) {
    // The counters first, so that the rows can only raise them.
    let layouts = try RecordLayout.all(on: sqlite).sorted {
      $0.name == "sqlite_sequence" && $1.name != $0.name
    }
    let tables = layouts.filter { !$0.isIndex && $0.name != CompartmentFile.identityTable }
    let whole = [TableRescue.Hole(after: nil, before: nil)]
    guard let source else {
      return (tables.flatMap { losses(whole, in: $0) }, Set(tables.map(\.name)))
    }

    let pages = try source.pages()
    func reporter(_ step: String) -> (Int) throws -> Void {
      { try progress(WorkProgress("\(step) \(fileName)", $0, of: source.image.size, .bytes)) }
    }
    let survey = try FileSurvey(pages, progress: reporter("Surveying"))
    for (pragma, value) in survey.headerFields { try sqlite.run("PRAGMA \(pragma) = \(value)") }
    let trees = Dictionary(survey.trees.map { ($0.name, $0) }) { first, _ in first }
    let adoption = try Adoption(survey, claimants: claimants(among: layouts, in: survey))
    let isOutdated =
      try source.rescueCatalog().map { $0.generation != schema.catalog.generation } == true

    var lost = otherLosses(
      in: survey, knowing: layouts, strayRows: adoption.strayRows, isOutdated: isOutdated)
    var broken: Set<Name> = []
    let walker = TreeWalker(pages, progress: reporter("Saving"))
    for layout in tables {
      let tree = trees[layout.name]
      // Under another definition, its values would land in the wrong columns.
      let isUnusable =
        tree.map { isOutdated && $0.sql != layout.sql }
        ?? (isOutdated || survey.schema.lostPages.isEmpty)
      let rescue = try TableRescue(layout, walker: walker, adoption: adoption, to: sqlite)
      var holes = isUnusable ? whole : try rescue.run(from: tree?.root)
      // A page that is authentic may be an old version, as after a write that the disk has lost.
      if holes.isEmpty,
        survey.trees.contains(where: {
          $0.isIndex && $0.table == layout.name && $0.rowCount > rescue.savedCount
        })
      {
        holes = [TableRescue.Hole(after: nil, before: nil, isPartial: true)]
      }
      if !holes.isEmpty { broken.insert(layout.name) }
      lost += losses(holes, in: layout)
    }
    if let finding, lost.isEmpty {
      lost.append(
        Salvage.Loss(
          in: fileName,
          "\(finding) No damaged page explains that, so some of its rows may be missing or out of date."
        ))
    }
    return (lost, broken)
  }

  private func claimants(among layouts: [RecordLayout], in survey: FileSurvey) -> [Adoption
    .Claimant]
  {
    let found = Set(survey.trees.map(\.name))
    let unlisted =
      survey.schema.lostPages.isEmpty ? [] : layouts.filter { !found.contains($0.name) }
    let mayHaveStatistics = !survey.schema.lostPages.isEmpty && !found.contains("sqlite_stat1")
    let statistics =
      mayHaveStatistics ? [Adoption.Claimant.statistics(of: layouts.map(\.name))] : []
    return statistics
      + unlisted.map {
        Adoption.Claimant(name: $0.name, layout: $0, gaps: [TreeWalker.Branch(page: nil)])
      }
      + survey.trees.compactMap { tree in
        let gaps = tree.gaps.filter(\.mayHaveChildren)
        return gaps.isEmpty
          ? nil
          : Adoption.Claimant(
            name: tree.name, layout: layouts.first { $0.name == tree.name }, gaps: gaps)
      }
  }

  // MARK: Saying what is lost

  private static let keysComeAgain: String =
    "New rows will get the same keys, and with them whatever referred to the lost ones. Before anything is written, put those back, or delete what refers to them."

  /// Whether SQLite numbers its rows on from the highest that is left, and anything may refer to them.
  private func reusesKeys(_ layout: RecordLayout) -> Bool {
    guard layout.hasRowIDs, schema[layout.name]?.countsRows == false,
      let policy = schema.policy(of: layout.name)
    else { return false }
    return !policy.subjects.isEmpty
      || schema.catalog.tables.contains { table in
        table.subjects.contains { $0.table == layout.name }
          || ReferenceClauses(schema[table.name]?.sql ?? "").parents.contains(layout.name)
      }
  }

  private func otherLosses(
    in survey: FileSurvey, knowing layouts: [RecordLayout], strayRows: Int, isOutdated: Bool
  ) -> [Salvage.Loss] {
    var losses = survey.trees.filter { tree in
      !tree.isIndex && !tree.name.hasPrefix("sqlite_") && !layouts.contains { $0.name == tree.name }
    }.map {
      Salvage.Loss(
        in: fileName, table: $0.name,
        "Table \($0.name) is not in the vault's schema, and was left behind.")
    }
    if strayRows > 0 {
      losses.append(
        Salvage.Loss(
          in: fileName,
          "\(counted(strayRows, "row")) of \(fileName) can be read, but nothing says of which table. Keep the old vault."
        ))
    }
    if isOutdated {
      losses.append(
        Salvage.Loss(
          in: fileName,
          "\(fileName) is from before a migration, and lacks whatever was written since."))
    }
    return losses
  }

  private func losses(_ holes: [TableRescue.Hole], in layout: RecordLayout) -> [Salvage.Loss] {
    guard !holes.isEmpty,
      !Vault.storedFeatures.flatMap(\.tables).contains(where: {
        $0.name == layout.name && $0.isMendable
      })
    else { return [] }
    var table = layout.name
    if schema[table]?.isImplied == true, let owner = schema[table.ownerIfShadow] {
      let part = String(table.description.dropFirst(owner.name.description.count + 1))
      let isDerived = Self.derivedShadows.contains(part)
      if isDerived && !owner.isContentless { return [] }
      if isDerived || part == "node" {
        let what =
          isDerived ? "all of its rows, since it keeps no text to index again" : "some of its rows"
        return [
          Salvage.Loss(in: fileName, table: owner.name, "Table \(owner.name) has lost \(what).")
        ]
      }
      if part != "config" { table = owner.name }
    }
    let key = layout.hasRowIDs ? layout.rowIDName?.description ?? "rowid" : "key"
    return holes.map { hole in
      let bounds = [hole.after.map { "above \($0)" }, hole.before.map { "below \($0)" }].compactMap
      { $0 }
      let rows =
        bounds.isEmpty
        ? hole.isPartial ? "some of its rows" : "whatever rows it had"
        : "\(hole.isPartial ? "some of the rows" : "rows") with \(key) \(bounds.joined(separator: " and "))"
      let warning =
        hole.before == nil && !hole.isPartial && reusesKeys(layout) ? " " + Self.keysComeAgain : ""
      return Salvage.Loss(
        file: fileName, table: table.description, after: hole.after, before: hole.before,
        description: "Table \(table) has lost \(rows).\(warning)")
    }
  }
}
