import CofferCore
import CofferSQL

/// A table's columns and key, as SQLite reports them.
package struct TableShape {
  package struct Column {
    package let name: Name
    package let declaredType: String
    package let affinity: Affinity
    package let isRequired: Bool
    package let defaultSQL: String?
    /// Its place in the primary key, from 1; 0 if it is no part of it.
    package let keyPosition: Int
    package let isGenerated: Bool

    var takesDefaultForNull: Bool { isRequired && defaultSQL != nil }
  }

  package static let rowIDNames: [Name] = ["rowid", "_rowid_", "oid"]

  package let name: Name
  package let columns: [Column]
  package let hasRowID: Bool
  /// Finds the column for a property.
  package let lookup: Row.Columns
  package let primaryKey: [Name]
  private let positions: [Name: Int]

  /// A virtual table's hidden columns are left out.
  package init(_ name: Name, on connection: Connection) throws {
    let argument = [SQLValue.text(name.description)]
    self.name = name
    columns = try connection.rows("SELECT * FROM pragma_table_xinfo(?) WHERE hidden != 1", argument)
      .map { row in
        try Column(
          name: Name(row.decode("name")), declaredType: row.decode("type"),
          affinity: Affinity(declared: row.decode("type")),
          isRequired: row.decode("notnull"), defaultSQL: row.decode("dflt_value"),
          keyPosition: row.decode("pk"), isGenerated: row.decode("hidden"))
      }
    guard !columns.isEmpty else {
      throw CofferError(.sql, "No such table: \(name).", table: name.description)
    }
    lookup = Row.Columns(columns.map(\.name.description))
    positions = Dictionary(zip(columns.map(\.name), 0...)) { first, _ in first }
    primaryKey = columns.filter { $0.keyPosition > 0 }.sorted { $0.keyPosition < $1.keyPosition }
      .map(\.name)
    // Asking for a table's own index answers only for a table without a rowid.
    hasRowID = try connection.rows("SELECT 1 FROM pragma_index_info(?)", argument).isEmpty
  }

  package subscript(column: Name) -> Column? { positions[column].map { columns[$0] } }

  /// What a copy of its rows has to carry.
  package func storedNames(dropping dropped: Set<Name> = []) -> [Name] {
    (rowIDName.map { [$0] } ?? [])
      + columns.filter { !$0.isGenerated && !dropped.contains($0.name) }.map(\.name)
  }

  /// The column that is the rowid under another name.
  package var rowIDAlias: Name? {
    hasRowID && primaryKey.count == 1 && self[primaryKey[0]]?.declaredType.folded == "integer"
      ? primaryKey[0] : nil
  }

  /// A name for the rowid that no column has taken.
  package var rowIDName: Name? {
    hasRowID ? Self.rowIDNames.first { self[$0] == nil } : nil
  }
}
