import CofferSQL

/// Adapts a statement that was written for one file to the files of a vault.
///
/// It changes a word only where `TableReferences` shows that it names a table or its schema, and
/// leaves every result column its name.
package struct Namespace {
  private let sql: SQLText
  private let object: (Name) -> Catalog.Object?
  private let temporaryTables: [Catalog.Object]
  /// What stands in place of each token that has changed.
  private var replacements: [Int: String] = [:]
  /// Whether a trigger with this text can be stored in a file: nothing had to change but that
  /// `main.` was dropped before tables, and `main` means nothing else in it.
  private(set) var isPortable: Bool = true

  /// `object` looks up a table or a view of the vault.
  package init(
    _ sql: SQLText, temporaryTables: [Catalog.Object] = [],
    object: @escaping (Name) -> Catalog.Object?
  ) {
    self.temporaryTables = temporaryTables
    self.sql = sql
    self.object = object
    guard sql.tokens.indices.contains(where: mayNeedChange) else { return }
    if sql.is(0, anyOf: "pragma", "analyze", "reindex") {
      adaptMaintenance()
    } else {
      adaptTables()
    }
  }

  package static func rewrite(_ sql: SQLText, schema: Schema) -> String {
    Namespace(sql) { schema[$0] }.text
  }

  package var text: String {
    sql.replacing(replacements.sorted { $0.key < $1.key }.map { ($0.key..<$0.key + 1, $0.value) })
  }

  /// Spares most statements the parsing. No name that matters here is a long one.
  private func mayNeedChange(at index: Int) -> Bool {
    if sql.is(index, "*") { return sql.is(index + 1, "from") && !sql.is(0, "select") }
    guard (4...32).contains(sql.tokens[index].range.count), let name = sql.name(at: index) else {
      return false
    }
    return name == "main" || name == RTreeCheck.name || name.hasPrefix("sqlite_")
      || name.hasPrefix("pragma_")
  }

  private mutating func adaptMaintenance() {
    if isMain(at: 1) {
      dropMain(at: 1)
    } else if sql.is(0, "analyze"), sql.name(at: 1) == "main" {
      replace(1, with: "")
    }
  }

  private mutating func adaptTables() {
    let parsed = TableReferences(sql)
    let tableSpan = SchemaStatement(sql)?.tableSpan
    if let start = tableSpan?.lowerBound, isMain(at: start) { dropMain(at: start) }
    for reference in parsed.references where reference.isInMain { adapt(reference, in: parsed) }
    for (target, source) in zip(parsed.references, parsed.references.dropFirst()) {
      adaptCopy(from: source, into: target)
    }
    let tables = Set(parsed.references.flatMap(\.span))
    for index in sql.tokens.indices.dropFirst(SchemaStatement(sql)?.bodyStart ?? 0)
    where !tables.contains(index) && !sql.is(index - 1, ".") {
      if sql.is(index + 1, ".") { adaptColumn(at: index, in: parsed) }
      if isRTreeCheck(at: index) { replace(index, with: RTreeCheck.function) }
    }
    for column in parsed.resultColumns where column.span.contains(where: replacements.keys.contains)
    {
      guard let name = column.nameFromText(in: sql) else { continue }
      append(" AS \(name.backticked)", to: column.span.upperBound - 1)
    }
  }

  // MARK: Tables

  private mutating func adapt(_ reference: TableReferences.Reference, in parsed: TableReferences) {
    let start = reference.span.lowerBound
    let last = reference.span.upperBound - 1
    if let standIn = standIn(for: reference) {
      if reference.schema != nil { dropMain(at: start) }
      replace(last, with: standIn.relation.description)
      let isTriggersTarget = reference.role != .source && sql.is(0, "create")
      let takesAlias = reference.alias == nil && reference.role != .list && !isTriggersTarget
      if takesAlias, isContested(standIn, in: parsed) {
        append(" AS \(reference.name.quoted)", to: reference.end - 1)
      }
    } else if let table = object(reference.name) {
      guard reference.schema != nil else { return }
      if reference.isShadowed { replace(start, with: file(of: table)) } else { dropMain(at: start) }
    } else if reference.name.hasPrefix("pragma_"), sql.is(last + 1, "("),
      case let arguments = sql.items(inGroupAt: last + 1), arguments.count == 2,
      !arguments[1].isEmpty
    {
      // With no schema, a pragma looks for its table in every file.
      append(" nullif((", to: arguments[1].lowerBound - 1)
      prepend(") COLLATE NOCASE, 'main')", to: arguments[1].upperBound)
    } else if reference.schema != nil {
      // A table that is yet to be made. Only a temporary trigger may name another file.
      isPortable = false
    }
  }

  private func standIn(for reference: TableReferences.Reference) -> SystemTable? {
    guard reference.isInMain, object(reference.name) == nil,
      let table = SystemTable(named: reference.name)
    else { return nil }
    guard case .target = reference.role else { return table }
    return table.isWritable ? table : nil
  }

  /// Whether something else in the statement goes by one of its names.
  private func isContested(_ table: SystemTable, in parsed: TableReferences) -> Bool {
    table.names.contains(where: parsed.subqueryAliases.contains)
      || parsed.references.contains {
        table.names.contains($0.exposedName) && ($0.alias != nil || standIn(for: $0) == nil)
      }
  }

  /// SQLite takes `INSERT INTO b SELECT * FROM a` with generated columns only if `b` has no
  /// trigger, and here every table has the value guard's.
  private mutating func adaptCopy(
    from source: TableReferences.Reference, into target: TableReferences.Reference
  ) {
    guard target.role == .target(.insert), source.isInMain || source.schema == "temp",
      sql.has(at: target.end, "select", "*", "from"), source.span.lowerBound == target.end + 3,
      source.end == sql.tokens.count || sql.is(source.end, ";"), source.name != target.name,
      let original = object(source.name)
        ?? temporaryTables.first(where: { $0.name == source.name }),
      let from = original.sql.flatMap(ColumnDefinitions.init),
      let into = object(target.name)?.sql.flatMap(ColumnDefinitions.init),
      let names = from.namesToCopy(into: into)
    else { return }
    replace(target.end + 1, with: names.map(\.description.backticked).joined(separator: ", "))
    // In the order of the table, and not that of an index which has every column.
    append(" NOT INDEXED", to: source.end - 1)
  }

  // MARK: Columns

  /// `index` begins `table.column` or `schema.table.column`.
  private mutating func adaptColumn(at index: Int, in parsed: TableReferences) {
    let hasSchema = sql.is(index + 3, ".")
    if isMain(at: index), !hasSchema { isPortable = false }
    let qualifier = hasSchema ? index + 2 : index
    guard !hasSchema || isMain(at: index), let name = sql.name(at: qualifier) else { return }
    if let table = SystemTable(named: name), !isContested(table, in: parsed),
      parsed.references.contains(where: { standIn(for: $0) == table })
    {
      if hasSchema { dropMain(at: index) }
      return replace(qualifier, with: table.relation.description)
    }
    guard hasSchema else { return }
    let namesakes = parsed.references.filter { $0.role != .list && $0.exposedName == name }
    let tables = namesakes.filter(\.isInMain).compactMap { object($0.name) }
    let files = Set(tables.map(file(of:)))
    if files.count == 1, let file = files.first,
      tables.count < namesakes.count || parsed.subqueryAliases.contains(name)
    {
      // The schema is all that tells it from a subquery or a temporary table of that name.
      replace(index, with: file)
    } else if namesakes.contains(where: \.isInMain) {
      dropMain(at: index)
      if object(name) == nil { isPortable = false }
    }
  }

  /// A common table expression of that name is followed by its columns, and then `AS (`.
  private func isRTreeCheck(at index: Int) -> Bool {
    guard sql.is(index + 1, "("), sql.name(at: index) == RTreeCheck.name else { return false }
    let end = sql.endOfGroup(at: index + 1)
    return !(sql.is(end, "as") && sql.is(end + 1, anyOf: "(", "not", "materialized"))
      && !sql.is(index - 1, "as")
  }

  // MARK: Edits

  /// Views are temporary objects.
  private func file(of table: Catalog.Object) -> String { table.compartment?.schemaName ?? "temp" }

  private func isMain(at index: Int) -> Bool {
    sql.is(index + 1, ".") && sql.name(at: index) == "main"
  }

  private mutating func dropMain(at index: Int) {
    replacements[index] = ""
    replacements[index + 1] = " "
  }

  private mutating func replace(_ index: Int, with text: String) {
    replacements[index] = " \(text) "
    isPortable = false
  }

  private mutating func append(_ text: String, to index: Int) {
    replace(index, with: current(index) + text)
  }

  private mutating func prepend(_ text: String, to index: Int) {
    replace(index, with: text + current(index))
  }

  private func current(_ index: Int) -> String {
    replacements[index] ?? sql.text(index..<index + 1)
  }
}
