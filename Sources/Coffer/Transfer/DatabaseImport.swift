/// Brings a whole SQLite database into the vault, in one transaction.
struct DatabaseImport: Sendable {
  private let source: SourceDatabase
  private let options: ImportOptions
  private let homes: [Name: Compartment]

  init(_ path: String, options: ImportOptions, placement: Placement) throws {
    source = try SourceDatabase(path)
    self.options = options
    homes = try Self.place(source, options: options, placement: placement)
  }

  var compartments: Set<Compartment> { Set(homes.values) }

  func run(in transaction: Transaction) throws -> [ImportedTable] {
    try requireFreeNames(in: transaction.withConnection { $0.schema })
    let editor = try SchemaEditor(transaction)
    // Virtual tables come after the tables that they may show; triggers after every row.
    let tables =
      source.tables.filter { !$0.isVirtualTable } + source.tables.filter(\.isVirtualTable)
    var imported: [ImportedTable] = []
    for table in tables {
      guard let home = homes[table.name] else { continue }
      let rows = try locating("Table \(table.name)") {
        try editor.run(SQLText(table.sql ?? "")) { TablePolicy(name: $0, compartment: home) }
        return try copy(table, to: home, in: transaction)
      }
      imported.append(
        ImportedTable(name: table.name.description, compartment: home, rowCount: rows))
    }
    for type in [ObjectType.index, .view, .trigger] {
      for object in source.objects where object.type == type {
        try locating("The \(type) \(object.name)") {
          try editor.run(SQLText(object.sql ?? "")) { _ in throw Authorizer.schemaIsFixed }
        }
      }
    }
    try carryVersionNumbers(in: transaction)
    do {
      try editor.finish(toleratingOrphans: options.keepsOrphans)
    } catch var error as CofferError where error.code == .constraint {
      error.hint = "Mend the source, or import these rows as they are with --keep-orphans."
      throw error
    }
    try source.requireUnchanged()
    return imported
  }

  private func copy(_ table: Catalog.Object, to home: Compartment, in transaction: Transaction)
    throws -> Int
  {
    func copy(_ name: Name) throws -> Int {
      try TableCopier(table: name, compartment: home, source: source, transaction: transaction)
        .copy { options.progress?(table.name.description, $0) }
    }
    guard table.isVirtualTable else {
      let count = try copy(table.name)
      if table.countsRows { try carrySequence(of: table.name, to: home, in: transaction) }
      return count
    }
    // Its own tables are copied as they are: a contentless index cannot be rebuilt from its rows.
    try transaction.withConnection { try $0.sqlite.set(.defensive, false) }
    for shadow in source.shadows(of: table.name) {
      try transaction.withConnection { try empty(shadow, in: home, on: $0.sqlite) }
      _ = try copy(shadow.name)
    }
    try transaction.withConnection { try $0.sqlite.set(.defensive, true) }
    return (try? source.connection.value(Int.self, "SELECT count(*) FROM \(table.name.quoted)"))
      ?? 0
  }

  /// FTS3 makes one of its tables only when it first needs it.
  private func empty(_ shadow: Catalog.Object, in home: Compartment, on sqlite: Connection) throws {
    let sql = SQLText(shadow.sql ?? "")
    if let head = SchemaStatement(sql) {
      try sqlite.run(sql.replacing([(head.nameSpan, "IF NOT EXISTS \(home.qualify(shadow.name))")]))
    }
    try sqlite.run("DELETE FROM \(home.qualify(shadow.name))")
  }

  private func carrySequence(of table: Name, to home: Compartment, in transaction: Transaction)
    throws
  {
    let mark = try source.reading {
      try source.connection.value(
        Int64.self, "SELECT seq FROM sqlite_sequence WHERE name = ?", [.text(table.description)])
    }
    guard let mark else { return }
    try transaction.withConnection {
      try StoredTables.raiseSequence(of: table, to: mark, in: home, on: $0)
    }
  }

  /// A vault that already has such a number keeps its own.
  private func carryVersionNumbers(in transaction: Transaction) throws {
    for pragma in ["PRAGMA user_version", "PRAGMA application_id"] {
      let number = try source.reading { try source.connection.value(Int32.self, pragma) } ?? 0
      try transaction.withConnection { connection in
        guard try connection.sqlite.value(Int32.self, pragma) == 0 else { return }
        try connection.sqlite.run("\(pragma) = \(number)")
      }
    }
  }

  private func requireFreeNames(in schema: Schema) throws {
    for object in source.objects where schema.object(named: object.name, like: object.type) != nil {
      throw CofferError(
        .alreadyExists, "The vault already has something named \(object.name).",
        hint: "Import into another vault, or rename that \(object.type) first.",
        table: object.table.description)
    }
  }

  private static func place(_ source: SourceDatabase, options: ImportOptions, placement: Placement)
    throws -> [Name: Compartment]
  {
    var classes: [Name: Classification] = [:]
    let names = source.tables.map(\.name)
    for (table, classification) in options.classifications {
      guard names.contains(Name(table)) else {
        throw CofferError(
          .notFound, "\(source.path) has no table \(table).",
          hint: table.suggestion(from: names.map(\.description)))
      }
      classes[Name(table)] = max(classification, classes[Name(table)] ?? classification)
    }
    var homes: [Name: Compartment] = [:]
    var unclassed: [Name] = []
    for table in source.tables {
      // A full-text index goes with the table whose words it holds.
      classes[table.name] = classes[table.name] ?? table.contentTable.flatMap { classes[$0] }
      if let classification = classes[table.name] ?? options.defaultClassification {
        homes[table.name] = try placement.compartment(for: table.name, classification, nil)
      } else {
        unclassed.append(table.name)
      }
    }
    guard unclassed.isEmpty else {
      throw CofferError(
        .refused, "No class is given for \(unclassed.map(\.description).joined(separator: ", ")).",
        hint: "Use --class TABLE=CLASS, or --default-class.")
    }
    return homes
  }
}
