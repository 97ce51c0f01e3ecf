import CofferCore
import CofferSQL

/// The temporary views and triggers that stand in for the system tables that can be written.
extension SystemTable {
  /// The most columns that such a table has.
  package static let editWidth: Int = 3
  /// Gives the rows of every attached file's `sqlite_stat1`, of which each file has its own or none.
  package static let statisticsFunction: String = Name.reservedPrefix + "statistics_rows"

  static var editDefinitions: [String] {
    let columns = ["o", "n"].flatMap { side in (0..<editWidth).map { "\(side)\($0)" } }
    return ["CREATE TEMP TABLE \(SystemTable.edits) (target, \(columns.joined(separator: ", ")))"]
      + SystemTable.allCases.filter(\.isWritable).flatMap { table in
        TableReferences.Event.allCases.map { trigger(on: table, $0) }
      }
  }

  private static func trigger(on table: SystemTable, _ event: TableReferences.Event) -> String {
    func row(_ name: String, exists: Bool) -> [String] {
      let cells = exists ? table.columns.map { "\(name).\($0)" } : []
      return cells + Array(repeating: "NULL", count: editWidth - cells.count)
    }
    let values = row("OLD", exists: event != .insert) + row("NEW", exists: event != .delete)
    return """
      CREATE TEMP TRIGGER \(table.relation)_\(event) INSTEAD OF \(event) ON \(table.relation) BEGIN
      INSERT INTO \(SystemTable.edits) VALUES ('\(table.rawValue)', \(values.joined(separator: ", ")));
      END
      """
  }
}

extension CrossFileObjects {
  /// Each names a closed table on purpose, so that the answer is "locked" and not "no such row".
  var systemViews: [String] {
    let sequences = firstTables(where: \.countsRows).map { file, table in
      attached.contains(file)
        ? "SELECT name, seq FROM \(file.qualify(SystemTable.sequence.name))"
        : "SELECT NULL, NULL FROM \(table.quoted)"
    }
    let statistics = firstTables { $0.type == .table && !isOpen($0.name) }.map {
      "SELECT NULL, NULL, NULL FROM \($0.table.quoted)"
    }
    return [
      view(.sequence, of: sequences.isEmpty ? ["SELECT NULL, NULL WHERE 0"] : sequences),
      view(.statistics, of: ["SELECT * FROM \(SystemTable.statisticsFunction)"] + statistics),
    ]
  }

  private func view(_ table: SystemTable, of queries: [String]) -> String {
    "CREATE TEMP VIEW \(table.relation) (\(table.columns.joined(separator: ", "))) AS "
      + queries.joined(separator: " UNION ALL ")
  }

  /// One table for each compartment that has such a one.
  private func firstTables(where isWanted: (Catalog.Object) -> Bool) -> [(
    file: Compartment, table: Name
  )] {
    let tables = Dictionary(grouping: schema.catalog.objects.filter(isWanted), by: \.compartment)
    return Compartment.all.compactMap { file in tables[file]?.first.map { (file, $0.name) } }
  }
}
