/// The steps of a migration that would lose data, or that an empty scratch vault lets through.
struct MigrationRisks {
  private(set) var found: [(kind: LintFinding.Kind, line: Int, message: String)] = []
  private let script: MigrationScript
  private let after: Schema
  /// The tables from before the migration, by their names so far.
  private var old: [Name: TablePolicy]
  private var copied: Set<Name> = []

  init(_ script: MigrationScript, before: Catalog, after: Catalog) {
    self.script = script
    self.after = Schema(after)
    old = Dictionary(before.tables.map { ($0.name, $0) }) { first, _ in first }
    for step in script.steps {
      for amendment in step.directives.amendments { check(amendment) }
      if let head = SchemaStatement(step.sql), head.type == .table {
        check(head, step.sql, line: step.line)
      } else {
        checkRows(step.sql, line: step.line)
      }
    }
  }

  private mutating func check(_ amendment: Directives.Amendment) {
    guard let was = old[amendment.table],
      let now = after.policy(of: script.finalName(of: amendment.table, after: amendment.line))
    else { return }
    if now.compartment.isWeaker(than: was.compartment) {
      found.append(
        (
          .destructive, amendment.line,
          "It lowers \(was.name) from \(was.compartment) to \(now.compartment)."
        ))
    }
    if let days = now.retention?.days, days < was.retention?.days ?? .max {
      found.append(
        (
          .destructive, amendment.line,
          "Rows of \(was.name) that are older than \(counted(days, "day")) will be purged."
        ))
    }
  }

  private mutating func check(_ head: SchemaStatement, _ sql: SQLText, line: Int) {
    if head.selects { copied.formUnion(sql.names) }
    guard let table = old[head.name] else { return }
    switch head.verb {
    case .renameTable(let name):
      old[name] = old.removeValue(forKey: head.name)
      if copied.contains(head.name) { copied.insert(name) }
    case .dropColumn(let column):
      found.append(
        (.destructive, line, "It drops the column \(table.name).\(column), with its values."))
    case .addColumn
    where sql.tokens.indices.contains { sql.has(at: $0, "not", "null") }
      && sql.names.isDisjoint(with: ["default", "as", "check"]):
      found.append(
        (
          .failsWithRows, line,
          "A NOT NULL column with no default cannot be added to \(table.name) once that has rows."
        ))
    case .drop:
      old[head.name] = nil
      guard copied.contains(head.name), let successor = after.policy(of: table.name) else {
        return found.append(
          (.destructive, line, "It drops the table \(table.name), with its rows."))
      }
      let lost = table.columns.map(\.name).filter { successor[$0] == nil }.map(\.description)
      if !lost.isEmpty {
        found.append(
          (.destructive, line, "It rebuilds \(table.name) without \(lost.joined(separator: ", ")).")
        )
      }
    default:
      break
    }
  }

  private mutating func checkRows(_ sql: SQLText, line: Int) {
    if sql.is(0, anyOf: "insert", "replace", "with"),
      let from = sql.tokens.indices.first(where: { sql.is($0, "from") })
    {
      copied.formUnion(sql.tokens.indices.dropFirst(from).compactMap(sql.name))
    }
    guard sql.has(at: 0, "delete", "from"),
      let table = sql.name(at: sql.is(3, ".") ? 4 : 2).flatMap({ old[$0] })
    else { return }
    let isWhole = !sql.tokens.indices.contains { sql.is($0, "where") }
    found.append(
      (.destructive, line, "It deletes \(isWhole ? "every row" : "rows") of \(table.name)."))
  }
}
