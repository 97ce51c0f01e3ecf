import CofferCore
import CofferSQL
import CofferSchema

/// Finds a statement's flows, once, as it is compiled.
///
/// Each statement in a trigger is judged by what it reads itself, `OLD` and `NEW` included. So a
/// trigger may log the key of a changed row in a lower table, whatever the change read.
struct FlowAnalysis {
  private let connection: VaultConnection
  private let facts: StatementFacts
  private var schema: Schema { connection.schema }

  init(_ connection: VaultConnection, facts: StatementFacts) {
    self.connection = connection
    self.facts = facts
  }

  /// `created` is the table of a `CREATE TABLE … AS`.
  func flow(of sql: String, creating created: Flow.Place?) throws -> Flow {
    let programs = try Bytecode(sql, on: connection.sqlite).programs.enumerated().filter {
      index, program in
      index == 0 || program.trigger.map(isJudged) == true
    }.map(\.element)
    let trees = try TreeDirectory(connection, for: programs)
    let own = programs.map { $0.steps.map { sources(of: $0, trees: trees) } }
    // An order or a partial index can use a column without reading it.
    let named = facts.reads.filter { $0.source == nil && $0.column != nil }
    let direct = Set(
      named.compactMap { source($0.column, of: place($0.table, isTemporary: $0.isTemporary)) })
    let everything = own.joined().reduce(direct) { $0.union($1) }

    let statementsOwn = own[0].reduce(direct) { $0.union($1) }

    var flow = Flow()
    for (program, reads) in zip(programs, own) {
      let sources = try zip(program.steps, reads).map { step, read in
        try read.union(
          program.trigger.map {
            try parameters(
              of: step, in: $0, orElse: isFiredOnlyByTheStatement($0) ? statementsOwn : everything)
          } ?? direct)
      }
      for (step, read) in zip(program.steps, sources) {
        let targets =
          targets(of: step, in: program.trigger, trees: trees) + [created].compactMap { $0 }
        flow.paths += targets.map { Flow.Path(sources: read.union(sources[0]), target: $0) }
      }
    }
    flow.paths.removeAll { path in
      !path.sources.contains {
        $0.place.classification ?? .highlySensitive > path.target.classification ?? .consumerGrade
      }
    }
    return flow
  }

  /// Whether it is on a view that no other trigger writes.
  private func isFiredOnlyByTheStatement(_ trigger: Name) -> Bool {
    guard let view = schema.object(named: trigger, like: .trigger)?.table,
      schema[view]?.type == .view
    else { return false }
    return facts.writes.union(facts.deletes).allSatisfy { $0.table != view || $0.source == nil }
  }

  private func isJudged(_ trigger: Name) -> Bool {
    !trigger.hasPrefix(Name.reservedPrefix)
      && schema.catalog.declassifiedTriggers[trigger.description.folded] == nil
  }

  private func sources(of step: Bytecode.Step, trees: TreeDirectory) -> Set<Flow.Source> {
    var sources: Set<Flow.Source> = []
    for (tree, positions) in step.reads {
      guard let entry = trees[tree] else { continue }
      let columns =
        positions.map { entry.columns.dropFirst($0.lowerBound).prefix($0.count) }
        ?? entry.columns[...]
      sources.formUnion(
        columns.compactMap { source($0, of: place(entry.table, isTemporary: entry.isTemporary)) })
    }
    // The bytecode does not say which virtual table, nor what its search looks at.
    for reference in facts.reads where step.readsVirtualTable && isVirtual(reference) {
      sources.formUnion(
        [source(nil, of: place(reference.table, isTemporary: reference.isTemporary))].compactMap {
          $0
        })
    }
    return sources
  }

  private func targets(of step: Bytecode.Step, in trigger: Name?, trees: TreeDirectory) -> [Flow
    .Place]
  {
    let stored = step.writes.compactMap {
      trees[$0].flatMap { place($0.table, isTemporary: $0.isTemporary) }
    }
    let virtual = facts.writes.filter {
      step.writesVirtualTable && $0.source == trigger && isVirtual($0)
    }
    return Array(Set(stored + virtual.compactMap { place($0.table, isTemporary: $0.isTemporary) }))
  }

  /// A row of a view or a temporary table has no class of its own: it holds whatever was read.
  private func parameters(
    of step: Bytecode.Step, in trigger: Name, orElse everything: Set<Flow.Source>
  ) throws
    -> Set<Flow.Source>
  {
    guard !step.parameters.isEmpty else { return [] }
    let table =
      try schema.object(named: trigger, like: .trigger)?.table
      ?? connection.sqlite.value(
        String.self, "SELECT tbl_name FROM sqlite_temp_schema WHERE type = 'trigger' AND name = ?",
        [.text(trigger.description)]
      ).map { Name($0) }
    guard let policy = table.flatMap(schema.policy) else {
      return everything.union(
        table.map { [Flow.Source(place: Flow.Place(table: $0, classification: nil), column: nil)] }
          ?? [])
    }
    // OLD's rowid and columns come first, then NEW's. Generated columns move the others about.
    let isPlain = !policy.columns.contains(where: \.isGenerated)
    let named = facts.reads.filter { $0.source == trigger && $0.table == policy.name }.compactMap(
      \.column)
    let positions = step.parameters.map { $0 % (policy.columns.count + 1) }.filter { $0 > 0 }
    let columns = isPlain ? positions.map { policy.columns[$0 - 1].name } : named
    return Set(columns.compactMap { source($0, of: place(policy.name, isTemporary: false)) })
  }

  private func isVirtual(_ reference: StatementFacts.Reference) -> Bool {
    reference.isTemporary || schema[reference.table]?.isVirtualTable == true
  }

  private func place(_ table: Name, isTemporary: Bool) -> Flow.Place? {
    if table.hasPrefix("sqlite_") || table.hasPrefix(Name.reservedPrefix) { return nil }
    if isTemporary { return Flow.Place(table: table, classification: nil) }
    return schema.compartment(of: table).map {
      Flow.Place(table: table, classification: $0.classification)
    }
  }

  /// Nil for a key.
  private func source(_ column: Name?, of place: Flow.Place?) -> Flow.Source? {
    guard let place else { return nil }
    let policy = schema.policy(of: place.table)
    let key = column.map { policy?[$0]?.key ?? ($0 == "rowid" ? .yes : .no) } ?? .no
    return key == .yes
      ? nil : Flow.Source(place: place, column: column, isPerhapsKey: key == .perhaps)
  }
}

/// The table, and the columns in stored order, of each tree that some bytecode opens.
private struct TreeDirectory {
  struct Entry {
    let table: Name
    let isTemporary: Bool
    /// Nil for an expression.
    let columns: [Name?]
  }

  private var entries: [Bytecode.Tree: Entry] = [:]

  init(_ connection: VaultConnection, for programs: [Bytecode.Program]) throws {
    let sqlite = connection.sqlite
    let files = try sqlite.rows("PRAGMA database_list")
    for tree in Set(programs.flatMap(\.steps).flatMap { $0.reads.map(\.tree) + $0.writes }) {
      guard
        let file: String = try files.first(where: { $0.values[0] == tree.file.sqlValue })?.decode(
          "name"),
        let object = try sqlite.rows(
          "SELECT name, tbl_name FROM \(file).sqlite_schema WHERE rootpage = ?",
          [tree.rootPage.sqlValue]
        ).first
      else { continue }
      // A table without a rowid is stored as an index.
      let arguments = [object.values[0], .text(file)]
      var rows = try sqlite.rows(
        "SELECT iif(cid = -1, 'rowid', name) FROM pragma_index_xinfo(?, ?)", arguments)
      if rows.isEmpty {
        rows = try sqlite.rows(
          "SELECT name FROM pragma_table_xinfo(?, ?) WHERE hidden != 2", arguments)
      }
      entries[tree] = Entry(
        table: Name(try object.decode("tbl_name")), isTemporary: file == "temp",
        columns: rows.map { String(sqlValue: $0.values[0]).map { Name($0) } })
    }
  }

  subscript(tree: Bytecode.Tree) -> Entry? { entries[tree] }
}
