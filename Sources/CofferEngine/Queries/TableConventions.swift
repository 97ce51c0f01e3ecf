import CofferSQL
import CofferSchema
import FoundationEssentials

/// How the rows that a table has already spell their dates, and which keys a new value must meet.
/// Each is looked up when it is first needed.
final class TableConventions {
  /// Columns that are looked up together, by an index of `table`.
  struct Key {
    let columns: [Name]
    let table: Name
    /// The same, as `table` names them.
    let tableColumns: [Name]
  }

  /// At each end of the table. A column that is nearly all NULL must not cost a scan.
  private static let sampledRows: Int = 256

  let shape: TableShape
  private var knownKeys: (unique: [Key], foreign: [Key])?
  private var dateFormats: [Name: StoredDate.Format?] = [:]

  init(_ shape: TableShape) { self.shape = shape }

  /// Its unique indexes, and its foreign keys into tables that are open.
  func keys(on connection: VaultConnection) throws -> (unique: [Key], foreign: [Key]) {
    if let knownKeys { return knownKeys }
    let rows = try connection.runInternal(
      """
      SELECT l.name AS key, i.name FROM pragma_index_list(?) AS l, pragma_index_info(l.name) AS i
      WHERE l."unique" AND i.name NOT NULL
      """, [.text(shape.name.description)])
    let unique = try Dictionary(grouping: rows) { try $0.decode("key", as: String.self) }
      .sorted { $0.key < $1.key }.map { _, rows in
        let columns = try rows.map { Name(try $0.decode("name")) }
        return Key(columns: columns, table: shape.name, tableColumns: columns)
      }
    let references = connection.schema.policy(of: shape.name)?.references ?? []
    let foreign = references.compactMap { reference -> Key? in
      // If the parent is closed, the write itself says so.
      guard let parent = connection.schema.policy(of: reference.parent),
        connection.absence(of: parent.name) == nil
      else { return nil }
      let columns = reference.parentColumns.isEmpty ? parent.primaryKey : reference.parentColumns
      guard columns.count == reference.columns.count, columns.allSatisfy({ parent[$0] != nil })
      else { return nil }
      return Key(columns: reference.columns, table: parent.name, tableColumns: columns)
    }
    knownKeys = (unique, foreign)
    return (unique, foreign)
  }

  /// `date` as `column` stores dates: like `old`, which it replaces, or else like the other rows.
  /// Nil for Coffer's own spelling, also where the column's is not known or cannot hold this date.
  func value(
    of date: Date, in column: TableShape.Column, replacing old: SQLValue?,
    on connection: VaultConnection
  ) throws -> SQLValue? {
    let own = old.flatMap(StoredDate.init)
    if let own, own.showsFormat {
      return try value(of: date, as: own.format, in: column, on: connection)
    }
    // A program that binds dates compares them with Coffer's text. So a new date is spelt otherwise only
    // among numbers, where that cannot have worked, and in a key, which must meet its row.
    guard let format = try dateFormat(of: column, on: connection) ?? own?.format, format != .own,
      format.isNumber || column.keyPosition > 0,
      let value = try value(of: date, as: format, in: column, on: connection)
    else { return nil }
    // A row must not be put beyond the reach of its retention.
    let isRetained = connection.schema.policy(of: shape.name)?.retention?.column == column.name
    return isRetained && !RowTime.isReadable(value) ? nil : value
  }

  private func value(
    of date: Date, as format: StoredDate.Format, in column: TableShape.Column,
    on connection: VaultConnection
  ) throws -> SQLValue? {
    let value = format.value(of: date)
    guard case .real(let number) = value, column.affinity != .real else { return value }
    let isWhole = number == number.rounded()
    // The column would make an integer of a Julian noon, and that is not surely a date.
    if format == .number(.julianDay) { return isWhole && column.convertsText ? nil : value }
    guard column.affinity == .integer, isStrict(on: connection) else { return value }
    return Int64(exactly: number.rounded(.down)).map(SQLValue.integer)
  }

  private func isStrict(on connection: VaultConnection) -> Bool {
    let sql = SQLText(connection.schema[shape.name]?.sql ?? "")
    return sql.tokens.indices.reversed().prefix { !sql.is($0, ")") }.contains {
      sql.is($0, "strict")
    }
  }

  /// The format on which the last rows agree; with no dates there, the first rows. If the column
  /// takes no text at all, then its default.
  private func dateFormat(of column: TableShape.Column, on connection: VaultConnection) throws
    -> StoredDate.Format?
  {
    if let known = dateFormats[column.name] { return known }
    var formats: [StoredDate.Format] = []
    for query in samples(of: column, on: connection) where formats.isEmpty {
      formats = try connection.runInternal(query).compactMap { StoredDate($0.values[0]) }
        .filter(\.showsFormat).map(\.format)
    }
    let format = formats.first.flatMap { formats.allSatisfy($0.isLike) ? $0 : nil }
    dateFormats[column.name] = .some(format)
    return format
  }

  private func samples(of column: TableShape.Column, on connection: VaultConnection) -> [String] {
    // A view or a virtual table may have no cheap order.
    guard let object = connection.schema[shape.name], object.type == .table, !object.isVirtualTable,
      let order = shape.rowIDName ?? shape.primaryKey.first
    else { return [] }
    let rows = ["DESC", "ASC"].map { direction in
      """
      SELECT value FROM (SELECT \(column.name.quoted) AS value FROM \(shape.name.quoted) \
      ORDER BY \(order.quoted) \(direction) LIMIT \(Self.sampledRows)) WHERE value NOT NULL LIMIT 8
      """
    }
    guard let initial = column.defaultSQL, [.integer, .real].contains(column.affinity),
      isStrict(on: connection),
      !SQLText(initial).names.isDisjoint(with: ["unixepoch", "julianday", "strftime"])
    else { return rows }
    return rows + ["SELECT \(initial)"]
  }
}

extension StoredDate.Format {
  fileprivate var isNumber: Bool { if case .number = self { true } else { false } }
}

extension StoredDate {
  /// 0 and -1 stand for "not set" in any unit.
  fileprivate var showsFormat: Bool {
    guard case .number = format else { return true }
    return abs(date.timeIntervalSince1970) > 1
  }
}
