import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage

/// Reads and writes inside one transaction, which commits in every compartment or in none.
///
/// ```swift
/// try await vault.write { db in
///   let id = try db.insert(patient, into: "patients")
///   try db.execute("UPDATE orders SET patient_id = \(id) WHERE id = \(order)")
/// }
/// ```
public final class Writer: Reader {
  private var savepointDepth: Int = 0
  /// Set in a migration that is written in Swift.
  private let migration: (any MigrationContext)?
  /// Of the tables that records were stored in since the last SQL of the caller's own.
  private var knownConventions: [String: TableConventions] = [:]

  package init(_ transaction: Transaction, migrating migration: (any MigrationContext)? = nil) {
    self.migration = migration
    super.init(transaction)
  }

  /// How many rows the last `INSERT`, `UPDATE` or `DELETE` changed, not counting its triggers.
  public var changedRowCount: Int { transaction.lastChange.rowCount }
  /// The rowid of the row inserted last.
  public var lastInsertedRowID: Int64 { transaction.lastChange.rowID }

  /// Runs one or more statements. Each takes as many of the bound values as it has places for.
  public func execute(_ sql: SQL) throws {
    if !knownConventions.isEmpty { knownConventions = [:] }
    try perform(sql)
  }

  private func perform(_ sql: SQL) throws {
    if try migration?.run(ifEditing: sql) == true { return }
    try transaction.withConnection { connection in
      if let known = connection.statements.statement(for: sql.text) {
        return try Execution(known, values: sql.values, on: connection).runToEnd()
      }
      let parts = SQLScript(sql.text).statements
      let places = parts.map { $0.sql.tokens.count { $0.kind == .variable } }
      if parts.count == 1 { return try connection.start(sql).runToEnd() }
      guard places.reduce(0, +) == sql.values.count else {
        throw Statement.mismatch(places: places.reduce(0, +), values: sql.values.count)
      }
      var values = sql.values[...]
      for (part, count) in zip(parts, places) {
        try Execution(connection.compile(part.sql), values: values.prefix(count), on: connection)
          .runToEnd()
        values = values.dropFirst(count)
      }
    }
  }

  /// Runs `body`, which waits for a person, without holding up other processes for long.
  package func idling<T>(_ body: () -> T) -> T { transaction.idling(body) }

  /// Runs `body`. If it throws, what it did is undone and the transaction can go on.
  public func savepoint<T>(_ body: () throws -> T) throws -> T {
    savepointDepth += 1
    defer { savepointDepth -= 1 }
    let name = "\(Name.reservedPrefix)savepoint_\(savepointDepth)"
    let changes = migration?.schemaChangeCount
    try transaction.withConnection { try $0.sqlite.cached("SAVEPOINT \(name)").run() }
    do {
      let result = try body()
      try transaction.withConnection { try $0.sqlite.cached("RELEASE \(name)").run() }
      return result
    } catch {
      try changes.map { try migration?.requireSchemaUnchanged(since: $0) }
      // If this fails, the transaction has ended, and its next call or its commit says why.
      try? transaction.withConnection { try $0.abandon(savepoint: name) }
      throw error
    }
  }

  /// Runs a stored feature's change, which is then made whole or not at all, and is no insert of the caller's.
  package func changingFeature<T>(_ body: () throws -> T) throws -> T {
    guard migration == nil else {
      throw CofferError(
        .misuse, "A migration cannot change records, keychain items or files.",
        hint: "Do that in a write, after it.")
    }
    let rowID = try transaction.withConnection(\.sqlite.lastInsertedRowID)
    // This fails only once the transaction has ended.
    defer { try? transaction.withConnection { $0.sqlite.lastInsertedRowID = rowID } }
    return try savepoint(body)
  }

  /// Lets the statements in `body` copy data to a lower class. The audit log gets `reason` first.
  ///
  /// ```swift
  /// try db.declassify(reason: "monthly totals hold no personal data") {
  ///   try db.execute("INSERT INTO stats SELECT sum(cents) FROM payments")
  /// }
  /// ```
  public func declassify<T>(reason: String, _ body: () throws -> T) throws -> T {
    guard !reason.trimmed.isEmpty else {
      throw CofferError(.refused, "Declassifying needs a reason.")
    }
    let outer = try transaction.withConnection(\.isDeclassifying)
    try transaction.withAuditLog { try $0.record(.declassify, note: reason) }
    try transaction.withConnection { $0.isDeclassifying = true }
    // This fails only once the transaction has ended, and the next one starts afresh.
    defer { try? transaction.withConnection { $0.isDeclassifying = outer } }
    return try body()
  }

  /// Inserts a row with a column for each property of `record`, and returns its rowid: 0 if the
  /// table has none, or ignored the row.
  ///
  /// Nil is stored as NULL, except that a `NOT NULL` column with a default takes the default, and
  /// an `INTEGER PRIMARY KEY` the next number. Generated columns are left out. A date is stored as
  /// the column's other dates are.
  @discardableResult
  public func insert(_ record: some Encodable, into table: String) throws -> Int64 {
    let encoded = try RowEncoder.encode(record)
    guard encoded.mayHaveOtherSpellings else {
      return try insert(fields: encoded.fields, into: table)
    }
    var speller = try RecordSpeller(
      encoded.properties, for: conventions(of: table), in: transaction)
    try speller.spellAsNewRow()
    return try insert(fields: speller.fields, into: table)
  }

  @discardableResult
  package func insert(fields: RecordSQL.Fields, into table: String) throws -> Int64 {
    if migration != nil {
      let shape = try shape(of: table)
      try perform(RecordSQL(shape).insert(fields))
      return shape.hasRowID && changedRowCount > 0 ? lastInsertedRowID : 0
    }
    return try transaction.withConnection { connection in
      let hasRowID = try connection.insert(fields, into: table)
      return hasRowID && connection.changedRowCount > 0 ? connection.lastInsertedRowID : 0
    }
  }

  /// Inserts `record`, or updates the row that has its primary key. Unlike `REPLACE`, this deletes
  /// nothing, so rows that refer to it stay. A value that was not changed stays as it is stored.
  public func upsert(_ record: some Encodable, into table: String) throws {
    try upsert(record, into: table, on: [])
  }

  /// Inserts `record`, or updates the row that has its values in `columns`, which must be unique together. That row
  /// keeps its primary key.
  public func upsert(_ record: some Encodable, into table: String, on columns: [String]) throws {
    try perform(upsertSQL(for: record, into: table, on: columns, alwaysUpdating: false))
  }

  /// Nil if the table did not keep it.
  func upsertReturningRow(_ record: some Encodable, into table: String, on columns: [String]) throws
    -> Row?
  {
    try row(
      writtenBy: upsertSQL(for: record, into: table, on: columns, alwaysUpdating: true),
      in: shape(of: table))
  }

  private func upsertSQL(
    for record: some Encodable, into table: String, on columns: [String], alwaysUpdating: Bool
  ) throws -> SQL {
    var (speller, sql) = try speller(for: record, in: table)
    let key = columns.isEmpty ? nil : try columns.map { try sql.column(for: $0).name }
    if try !speller.spellAsRevision(ofRowWith: key) {
      try speller.followBlobsInKey()
      try speller.spellAsNewRow()
    }
    return try sql.upsert(
      speller.fields, on: key, untouched: speller.untouched, alwaysUpdating: alwaysUpdating)
  }

  /// Nil if the table did not keep it.
  func insertReturningRow(_ record: some Encodable, into table: String) throws -> Row? {
    var (speller, sql) = try speller(for: record, in: table)
    try speller.spellAsNewRow()
    let shape = try shape(of: table)
    // A virtual table's `RETURNING` has no rowid yet.
    guard let rowID = shape.rowIDName else {
      return try row(writtenBy: sql.insert(speller.fields), in: shape)
    }
    try insert(fields: speller.fields, into: table)
    guard changedRowCount > 0 else { return nil }
    return try fetchOne(
      "SELECT * FROM \(name: table) WHERE \(raw: rowID.quoted) = \(lastInsertedRowID)")
  }

  /// It is read afresh, since `RETURNING` would not show what a trigger has changed since.
  private func row(writtenBy sql: SQL, in shape: TableShape) throws -> Row? {
    let identity = (shape.rowIDName.map { [$0] } ?? shape.primaryKey).map(\.quoted).joined(
      separator: ", ")
    guard !identity.isEmpty else { return try fetchOne("\(sql) RETURNING *") }
    return try fetchOne("\(sql) RETURNING \(raw: identity)").flatMap {
      try fetchOne(
        "SELECT * FROM \(raw: shape.name.quoted) WHERE (\(raw: identity)) = \($0.values)")
    }
  }

  /// Updates the row that has `record`'s primary key. Throws `notFound` if there is none. A value
  /// that was not changed stays as it is stored.
  public func update(_ record: some Encodable, in table: String) throws {
    var (speller, sql) = try speller(for: record, in: table)
    try speller.spellAsRevision()
    try perform(sql.update(speller.fields, untouched: speller.untouched))
    guard changedRowCount > 0 else {
      throw CofferError(.notFound, "Table \(table) has no row with that key.", table: table)
    }
  }

  /// Deletes the row that has `record`'s primary key, and returns whether there was one.
  @discardableResult
  public func delete(_ record: some Encodable, from table: String) throws -> Bool {
    var (speller, sql) = try speller(for: record, in: table)
    try speller.spellKey()
    try perform(sql.delete(speller.fields))
    return changedRowCount > 0
  }

  private func speller(for record: some Encodable, in table: String) throws -> (
    RecordSpeller, RecordSQL
  ) {
    let conventions = try conventions(of: table)
    let properties = try RowEncoder.encode(record).properties
    return (
      try RecordSpeller(properties, for: conventions, in: transaction), RecordSQL(conventions.shape)
    )
  }

  private func conventions(of table: String) throws -> TableConventions {
    // This throws if the table has closed meanwhile.
    let shape = try shape(of: table)
    if let known = knownConventions[table], known.shape.lookup === shape.lookup { return known }
    let new = TableConventions(shape)
    knownConventions[table] = new
    return new
  }
}

extension VaultConnection {
  /// Returns whether the table has rowids.
  fileprivate func insert(_ fields: RecordSQL.Fields, into table: String) throws -> Bool {
    if let plan = statements.insertPlans.first(where: { $0.table == table }),
      plan.takesUnchanged(fields),
      let known = statements.statement(for: plan.text)
    {
      try Execution(known, values: fields.lazy.map { $0.value }, on: self).runToEnd()
      return plan.hasRowID
    }
    let (sql, hasRowID) = try insertSQL(for: fields, into: table)
    try start(sql).runToEnd()
    return hasRowID
  }

  private func insertSQL(for fields: RecordSQL.Fields, into table: String) throws -> (
    SQL, hasRowID: Bool
  ) {
    if let plan = statements.insertPlans.first(where: { $0.table == table }),
      let sql = try plan.sql(for: fields)
    {
      return (sql, plan.hasRowID)
    }
    let shape = try shape(of: table)
    let plan = try InsertPlan(for: fields, into: table, shape: shape)
    statements.insertPlans = [plan] + statements.insertPlans.filter { $0.table != table }.prefix(15)
    return try (
      plan.sql(for: fields) ?? RecordSQL(shape).insert(fields), shape.hasRowID
    )
  }
}
