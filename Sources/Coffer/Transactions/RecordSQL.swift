import FoundationEssentials

/// The statements that store a `Codable` value as a row.
struct RecordSQL {
  typealias Fields = [(name: String, value: SQLValue)]
  typealias Cells = [(column: TableShape.Column, value: SQLValue)]

  private let table: TableShape

  init(_ table: TableShape) { self.table = table }

  func select(key: [SQLValue]) throws -> SQL {
    let names = try primaryKey()
    guard names.count == key.count else {
      throw misfit("The primary key of \(table.name) has \(counted(names.count, "column")).")
    }
    return "SELECT * FROM \(raw: table.name.quoted) WHERE \(matching(key))"
  }

  static func insertText(into table: Name, _ columns: [Name]) -> String {
    guard !columns.isEmpty else { return "INSERT INTO \(table.quoted) DEFAULT VALUES" }
    let places = columns.map { _ in "?" }.joined(separator: ", ")
    return
      "INSERT INTO \(table.quoted) (\(columns.map(\.quoted).joined(separator: ", "))) VALUES (\(places))"
  }

  func insert(_ fields: Fields, upserting: Bool) throws -> SQL {
    let cells = try cells(fields)
    for (column, value) in cells { try column.requireKeeps(value, in: table.name) }
    let names = cells.map(\.column.name)
    guard upserting, !cells.isEmpty else {
      return SQL(raw: Self.insertText(into: table.name, names), values: cells.map(\.value))
    }
    let others = cells.filter { $0.column.keyPosition == 0 }.map(\.column.name)
    let places = cells.map { place(for: $1, in: $0.name) }.joined(separator: ", ")
    let action =
      others.isEmpty ? "NOTHING" : "UPDATE SET " + list(others) { "\($0) = excluded.\($0)" }
    return try """
    INSERT INTO \(raw: table.name.quoted) (\(raw: list(names) { $0 })) VALUES (\(places)) \
    ON CONFLICT (\(raw: list(primaryKey()) { $0 })) DO \(raw: action)
    """
  }

  func update(_ fields: Fields) throws -> SQL {
    let cells = try cells(fields)
    let key = try keyValues(in: cells)
    // Setting the key too would need the tables that refer to it open.
    let others = cells.filter { $0.column.keyPosition == 0 }
    let settings: [SQL] = try (others.isEmpty ? cells : others).map { column, value in
      try column.requireKeeps(value, in: table.name)
      return "\(raw: column.name.quoted) = \(place(for: value, in: column.name))"
    }
    return
      "UPDATE \(raw: table.name.quoted) SET \(settings.joined(separator: ", ")) WHERE \(matching(key))"
  }

  func delete(_ fields: Fields) throws -> SQL {
    try "DELETE FROM \(raw: table.name.quoted) WHERE \(matching(keyValues(in: cells(fields))))"
  }

  func cells(_ fields: Fields) throws -> Cells {
    try fields.map { (try column(for: $0.name), $0.value) }
      .filter { (column: TableShape.Column, value: SQLValue) in
        !column.isGenerated && !(value == .null && column.takesDefaultForNull)
      }
  }

  func column(for property: String) throws -> TableShape.Column {
    guard let index = table.lookup.index(of: property) else {
      throw misfit("Table \(table.name) has no column for the property \(property).")
    }
    return table.columns[index]
  }

  private func keyValues(in cells: Cells) throws -> [SQLValue] {
    try primaryKey().map { name in
      guard let cell = cells.first(where: { $0.column.name == name }), cell.value != .null else {
        throw misfit("The record has no value for \(table.name).\(name), its primary key.")
      }
      return cell.value
    }
  }

  private func primaryKey() throws -> [Name] {
    guard !table.primaryKey.isEmpty else { throw misfit("Table \(table.name) has no primary key.") }
    return table.primaryKey
  }

  private func matching(_ key: [SQLValue]) -> SQL {
    zip(table.primaryKey, key).map { "\(raw: $0.quoted) = \(place(for: $1, in: $0))" as SQL }
      .joined(separator: " AND ")
  }

  /// Other libraries store a UUID as 16 bytes. A key that is there in that form is found in it.
  private func place(for value: SQLValue, in name: Name) -> SQL {
    guard let column = table[name], column.keyPosition > 0, column.affinity == .blob,
      case .text(let text) = value, let uuid = UUID(uuidString: text)
    else { return "\(value)" }
    let bytes = SQLValue.blob(withUnsafeBytes(of: uuid.uuid) { Array($0) })
    return
      "coalesce((SELECT \(bytes) FROM \(raw: table.name.quoted) WHERE \(raw: name.quoted) = \(bytes)), \(value))"
  }

  private func list(_ names: [Name], _ item: (String) -> String) -> String {
    names.map { item($0.quoted) }.joined(separator: ", ")
  }

  private func misfit(_ message: String) -> CofferError {
    CofferError(.conversion, message, table: table.name.description)
  }
}

extension TableShape.Column {
  var convertsText: Bool { affinity == .integer || affinity == .real || affinity == .numeric }

  /// Refuses a record's value that would come back as another.
  func requireKeeps(_ value: SQLValue, in table: Name) throws {
    // A number of 15 digits is safe in any column.
    guard convertsText, case .text(let text) = value, text.utf8.count > 15 || text.hasPrefix("0"),
      let numeral = Numeral(text, mark: .point)
    else { return }
    if let number = numeral.value, affinity != .real || Double(sqlValue: number) != nil { return }
    throw CofferError(
      .conversion, "\(table).\(name) would lose a digit or a leading zero of this number.",
      hint:
        "Make the column TEXT. A Decimal from a literal has stray digits: use Decimal(string:).",
      table: table.description)
  }
}
