import CofferCore
import CofferPolicy
import CofferSQL
import FoundationEssentials

extension Flow {
  /// Call before each run. Throws, or notes what each temporary table is about to be given.
  package func enforce(on connection: VaultConnection) throws {
    guard !paths.isEmpty, !connection.isDeclassifying else { return }
    // A trigger may fill a temporary table that an earlier step reads on the next row.
    let temporary = paths.filter { $0.target.classification == nil }
    for path in temporary + temporary + paths {
      let held =
        path.target.classification ?? connection.temporaryContents[path.target.table]?.level
      let sources = path.sources.compactMap {
        $0.place.classification == nil ? connection.temporaryContents[$0.place.table] : $0
      }
      let higher = sources.filter { $0.level > held ?? .consumerGrade }
        .sorted { ($0.level, $1.name) > ($1.level, $0.name) }
      guard let source = try higher.first(where: { try !Self.isKey($0, on: connection) }) else {
        continue
      }
      guard let lower = path.target.classification else {
        connection.temporaryContents[path.target.table] = source
        continue
      }
      throw CofferError(
        .refused,
        "This statement reads \(source.name), which is \(source.level), and writes "
          + "\(path.target.table), which is \(lower).",
        hint: "Copy only integer or UUID keys, or declassify it with a reason.",
        table: path.target.table.description)
    }
  }

  /// Goes by the smallest and largest values, which an index gives at once. A table that is empty
  /// goes by the column's name.
  private static func isKey(_ source: Source, on connection: VaultConnection) throws -> Bool {
    guard source.isPerhapsKey, let column = source.column else { return false }
    let query =
      "SELECT \(column.quoted) FROM \(source.place.table.quoted) WHERE \(column.quoted) NOT NULL ORDER BY 1"
    let sample = try connection.translatingErrors {
      try ["ASC", "DESC"].flatMap { try connection.sqlite.cached("\(query) \($0) LIMIT 8").rows() }
    }
    guard !sample.isEmpty else { return FieldName(column.description).isIdentifier }
    return sample.allSatisfy { row in
      switch row.values[0] {
      case .integer: true
      case .text(let text) where text.utf8.count == 32: text.allSatisfy(\.isHexDigit)
      case let value: UUID(sqlValue: value) != nil
      }
    }
  }
}

extension Flow.Source {
  fileprivate var level: Classification { place.classification ?? .consumerGrade }
  fileprivate var name: String { column.map { "\(place.table).\($0)" } ?? place.table.description }
}
