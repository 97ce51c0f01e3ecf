import CofferSQL

/// One of SQLite's tables about a file. SQL that names it gets a stand-in for the whole vault.
package enum SystemTable: String, CaseIterable {
  case schema, sequence, statistics
  case tableList = "table_list"

  /// What statements have asked to change in the stand-ins that can be written.
  package static let edits: Name = Name(Name.reservedPrefix + "edits")

  init?(named name: Name) {
    guard let table = Self.allCases.first(where: { $0.names.contains(name) }) else { return nil }
    self = table
  }

  var names: [Name] { self == .schema ? [name, "sqlite_schema"] : [name] }

  package var name: Name {
    switch self {
    case .schema: "sqlite_master"
    case .sequence: "sqlite_sequence"
    case .statistics: "sqlite_stat1"
    case .tableList: "pragma_table_list"
    }
  }

  /// The stand-in: a view if it can be written, and otherwise a table function.
  package var relation: Name { Name(Name.reservedPrefix + rawValue) }

  package var isWritable: Bool { !columns.isEmpty }

  /// Of one that can be written. The first names the table that a row is about.
  package var columns: [String] {
    switch self {
    case .sequence: ["name", "seq"]
    case .statistics: ["tbl", "idx", "stat"]
    case .schema, .tableList: []
    }
  }

  /// `CREATE TABLE`, as SQLite has it for one that can be written.
  package var definition: String { "CREATE TABLE \(name)(\(columns.joined(separator: ",")))" }
}
