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
    for (name, value) in zip(names, key) { try table[name]?.requireKeeps(value, in: table.name) }
    return sql("SELECT * FROM \(table.name.quoted) WHERE \(matching(names))", key)
  }

  static func insertText(into table: Name, _ columns: [Name]) -> String {
    guard !columns.isEmpty else { return "INSERT INTO \(table.quoted) DEFAULT VALUES" }
    let places = columns.map { _ in "?" }.joined(separator: ", ")
    return
      "INSERT INTO \(table.quoted) (\(columns.map(\.quoted).joined(separator: ", "))) VALUES (\(places))"
  }

  func insert(_ fields: Fields, upserting: Bool) throws -> SQL {
    let cells = try cells(fields)
    var text = Self.insertText(into: table.name, cells.map(\.column.name))
    if upserting, !cells.isEmpty {

      let others = cells.filter { $0.column.keyPosition == 0 }.map(\.column.name)
      text += " ON CONFLICT (\(list(try primaryKey()) { $0 })) DO "
      text += others.isEmpty ? "NOTHING" : "UPDATE SET " + list(others) { "\($0) = excluded.\($0)" }
    }
    return sql(text, cells.map(\.value))
  }

  func update(_ fields: Fields) throws -> SQL {
    let cells = try cells(fields)
    let key = try keyValues(in: cells)
    // Setting the key too would need the tables that refer to it open.
    let others = cells.filter { $0.column.keyPosition == 0 }
    let changed = others.isEmpty ? cells : others
    return sql(
      "UPDATE \(table.name.quoted) SET \(list(changed.map(\.column.name)) { "\($0) = ?" }) "
        + "WHERE \(matching(table.primaryKey))", changed.map(\.value) + key)
  }

  func delete(_ fields: Fields) throws -> SQL {
    let key = try keyValues(in: cells(fields))
    return sql("DELETE FROM \(table.name.quoted) WHERE \(matching(table.primaryKey))", key)
  }

  func cells(_ fields: Fields) throws -> Cells {
    try fields.compactMap { name, value in
      let column = try column(for: name)
      if column.isGenerated || value == .null && column.takesDefaultForNull { return nil }
      try column.requireKeeps(value, in: table.name)
      return (column, value)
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

  private func matching(_ names: [Name]) -> String {
    names.map { "\($0.quoted) = ?" }.joined(separator: " AND ")
  }

  private func list(_ names: [Name], _ item: (String) -> String) -> String {
    names.map { item($0.quoted) }.joined(separator: ", ")
  }

  private func sql(_ text: String, _ values: [SQLValue]) -> SQL {
    var sql = SQL(stringLiteral: text)
    sql.values = values
    return sql
  }

  private func misfit(_ message: String) -> CofferError {
    CofferError(.conversion, message, table: table.name.description)
  }
}

extension TableShape.Column {
  var convertsText: Bool { affinity != .text && affinity != .untyped }

  /// Refuses a record's value that would come back as another, or never match its own row.
  func requireKeeps(_ value: SQLValue, in table: Name) throws {
    // A number of 15 digits is safe in any column.
    guard convertsText, case .text(let text) = value, text.utf8.count > 15 else { return }
    if affinity == .blob {
      guard UUID(uuidString: text) != nil else { return }
      throw CofferError(
        .conversion, "A UUID is stored as text, and \(table).\(name) is a BLOB column.",
        hint: "Pass its 16 bytes as Data, or make the column TEXT.", table: table.description)
    }
    guard let numeral = Numeral(text, mark: .point) else { return }
    if let number = numeral.value, affinity != .real || Double(sqlValue: number) != nil { return }
    throw CofferError(
      .conversion, "\(table).\(name) would lose a digit of this number.",
      hint: "Make the column TEXT.", table: table.description)
  }
}
