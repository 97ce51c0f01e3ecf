import CofferSQL

/// The statement for records that have the same properties, worked out once.
package final class InsertPlan {
  private enum Treatment {
    case stored, leftOut
    /// The column takes its default for NULL, which is another statement.
    case storedUnlessNull
  }

  package let table: String
  package let text: String
  private let fields: [(name: String, treatment: Treatment, affinity: Affinity)]
  private let shape: TableShape
  private let columns: [TableShape.Column]
  private lazy var positions: [String: Int] = Dictionary(zip(fields.map(\.name), 0...)) {
    first, _ in first
  }

  package init(for sample: RecordSQL.Fields, into table: String, shape: TableShape) throws {
    let columns = try sample.map { try RecordSQL(shape).column(for: $0.name) }
    self.table = table
    self.shape = shape
    self.columns = columns
    text = RecordSQL.insertText(into: shape.name, columns.filter { !$0.isGenerated }.map(\.name))
    fields = zip(sample, columns).map {
      (
        $0.name, $1.isGenerated ? .leftOut : $1.takesDefaultForNull ? .storedUnlessNull : .stored,
        $1.affinity
      )
    }
  }

  package var hasRowID: Bool { shape.hasRowID }

  /// Whether the values of `record`, as they are, are those of `text`.
  package func takesUnchanged(_ record: RecordSQL.Fields) -> Bool {
    record.count == fields.count
      && fields.indices.allSatisfy { index in
        guard fields[index].name == record[index].name else { return false }
        if case .null = record[index].value { return fields[index].treatment == .stored }
        return fields[index].treatment != .leftOut
          && Self.isOwnType(record[index].value, of: fields[index].affinity)
      }
  }

  /// Nil if `record` is not like the sample.
  package func sql(for record: RecordSQL.Fields) throws -> SQL? {
    guard record.count == fields.count else { return nil }
    var sql = SQL(stringLiteral: text)
    sql.values.reserveCapacity(fields.count)
    for index in fields.indices {
      guard fields[index].name == record[index].name else {
        return try reordered(record).flatMap(self.sql)
      }
      if fields[index].treatment == .storedUnlessNull, case .null = record[index].value {
        return nil
      }
      guard fields[index].treatment != .leftOut else { continue }
      let value = record[index].value
      let isKept = Self.isOwnType(value, of: fields[index].affinity)
      sql.values.append(isKept ? value : try columns[index].keeping(value, in: shape.name))
    }
    return sql
  }

  /// A dictionary gives its keys in another order each time. Nil if they are not the sample's.
  private func reordered(_ record: RecordSQL.Fields) -> RecordSQL.Fields? {
    var slots = [(name: String, value: SQLValue)?](repeating: nil, count: fields.count)
    for field in record {
      guard let position = positions[field.name], slots[position] == nil else { return nil }
      slots[position] = field
    }
    return slots.compactMap { $0 }
  }

  /// Most values are of their column's type, and need no closer look.
  private static func isOwnType(_ value: SQLValue, of affinity: Affinity) -> Bool {
    switch value {
    case .text: affinity == .text
    case .integer: affinity != .real
    case .real: affinity != .text
    case .blob, .null: true
    }
  }
}
