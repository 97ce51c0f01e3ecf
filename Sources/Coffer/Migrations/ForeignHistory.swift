/// The history that another migration tool has kept in a database which is being imported.
struct ForeignHistory {
  private var applied: [MigrationVersion] = []
  private var inheritance: Catalog.Inheritance = Catalog.Inheritance()

  /// Nil if the database has no such table.
  init?(in database: Connection) throws {
    func rows(_ table: String, _ columns: String...) throws -> [Row]? {
      guard try !database.rows("SELECT 1 FROM pragma_table_list(?)", [.text(table)]).isEmpty,
        case let shape = try TableShape(Name(table), on: database),
        columns.allSatisfy({ shape[Name($0)] != nil })
      else { return nil }
      return try database.rows(
        "SELECT \(columns.joined(separator: ", ")) FROM \(table)"
          + (shape.hasRowID ? " ORDER BY rowid" : ""))
    }
    if let rows = try rows("goose_db_version", "version_id", "is_applied") {
      // Its first row is no migration, and older releases note a rollback in a row of its own.
      for row in rows where Self.version(row) != .zero {
        note(Self.version(row), isApplied: Self.flag(row))
      }
    } else if let rows = try rows("flyway_schema_history", "version", "success", "type") {
      for row in rows { readFlyway(row) }
    } else if let rows = try rows("_sqlx_migrations", "version", "success") {
      for row in rows {
        if Self.flag(row) {
          note(Self.version(row))
        } else {
          inheritance.unfinished = Self.version(row)?.description
        }
      }
    } else if let rows = try rows("__diesel_schema_migrations", "version") {
      // It drops the dashes, and a counter may follow the 14 digits of the time.
      for text in rows.compactMap({ String(sqlValue: $0.values[0]) }) {
        note(MigrationVersion(text.count == 18 ? "\(text.prefix(14)).\(text.suffix(4))" : text))
      }
    } else if let rows = try rows("schema_migrations", "version", "dirty") {
      // golang-migrate keeps only the last version.
      guard let row = rows.last else { return }
      if Self.flag(row) {
        inheritance.unfinished = Self.version(row)?.description
      } else {
        inheritance.through = Self.version(row)?.description
      }
    } else if let rows = try rows("schema_migrations", "version") {
      for row in rows { note(Self.version(row)) }
    } else {
      return nil
    }
  }

  func store(in catalog: inout Catalog) {
    catalog.migrations = applied.map { Catalog.Migration(inherited: $0) }
    catalog.inheritance =
      inheritance.through == nil && inheritance.unfinished == nil ? nil : inheritance
  }

  private mutating func readFlyway(_ row: Row) {
    guard let version = Self.version(row) else { return }
    let type = String(sqlValue: row.values[2])?.folded ?? ""
    if !Self.flag(row) {
      inheritance.unfinished = version.description
    } else if type.hasSuffix("baseline") {
      inheritance.through = version.description
    } else {
      note(version, isApplied: !type.hasPrefix("undo") && type != "delete")
    }
  }

  private mutating func note(_ version: MigrationVersion?, isApplied: Bool = true) {
    applied.removeAll { $0 == version }
    if let version, isApplied { applied.append(version) }
  }

  private static func version(_ row: Row) -> MigrationVersion? {
    String(sqlValue: row.values[0]).flatMap { MigrationVersion($0) }
  }

  private static func flag(_ row: Row) -> Bool {
    ["1", "true", "t"].contains(String(sqlValue: row.values[1])?.folded ?? "")
  }
}
