import FoundationEssentials

/// Where a table lives, the rules that its directives gave it, and as much of its shape as
/// enforcing those needs.
struct TablePolicy: Codable, Sendable {
  struct Retention: Codable, Sendable, Equatable, CustomStringConvertible {
    static let forever: Retention = Retention()

    var days: Int?
    var column: Name?

    var description: String {
      days.map { "\(counted($0, "day")) after \(column ?? "")" } ?? "forever"
    }
  }

  /// A column that says whom a row is about.
  struct Subject: Codable, Sendable, Equatable {
    var column: Name
    /// The table of people that it refers to, if no foreign key says so.
    var table: Name?
  }

  /// A detector that is turned off for a column.
  struct Exception: Codable, Sendable, Equatable, CustomStringConvertible {
    let kind: String
    var column: Name

    var description: String { "\(kind) in \(column)" }
  }

  struct Column: Codable, Sendable {
    /// Whether a column is an integer or UUID key, which may be copied to a lower class.
    enum Key: String, Codable, Sendable {
      case no, yes
      /// A key whose type does not say. Its values do.
      case perhaps
    }

    let name: Name
    let isRequired: Bool
    let isGenerated: Bool
    /// Whether it is a key by itself.
    let isUnique: Bool
    let key: Key
  }

  /// A foreign key, within the compartment or beyond it.
  struct Reference: Codable, Sendable {
    let columns: [Name]
    let parent: Name
    /// Empty for the parent's primary key.
    let parentColumns: [Name]
    let onDelete: ForeignKey.Action
  }

  var name: Name
  var compartment: Compartment
  /// Nil if none is stated.
  var retention: Retention?
  /// Set during a migration for a table of the default class, which is kept forever unless it
  /// succeeds one with a retention.
  var defaultsToForever: Bool?
  var subjects: [Subject] = []
  var exceptions: [Exception] = []
  /// Why it may be sensitive with no passphrase before it.
  var acceptedRisk: String?
  var isLeftOutOfBackups: Bool?

  var columns: [Column] = []
  var primaryKey: [Name] = []
  /// The columns that tell its rows apart: the rowid, or else the primary key.
  var identity: [Name] = []
  var references: [Reference] = []

  subscript(column: Name) -> Column? { columns.first { $0.name == column } }

  /// This policy without the table's shape.
  var rules: TablePolicy {
    TablePolicy(
      name: name, compartment: compartment, retention: retention, subjects: subjects,
      exceptions: exceptions, acceptedRisk: acceptedRisk, isLeftOutOfBackups: isLeftOutOfBackups)
  }

  /// As they would stand above its `CREATE TABLE`, without the `-- coffer:`.
  var directives: [String] {
    var lines = ["class \(compartment.classification)"]
    if compartment.protection != StoragePolicy().defaultProtection(for: compartment.classification)
    {
      lines.append("protection \(compartment.protection)")
    }
    if let acceptedRisk { lines.append("accept-risk \(acceptedRisk)") }
    if let retention {
      lines.append(
        retention.days.map { "retain \(counted($0, "day")) after \(retention.column?.spelt ?? "")" }
          ?? "retain forever")
    }
    if isLeftOutOfBackups == true { lines.append("backup exclude") }
    lines += subjects.map {
      "subject \($0.column.spelt)" + ($0.table.map { " of \($0.spelt)" } ?? "")
    }
    return lines + exceptions.map { "allow \($0.kind) in \($0.column.spelt)" }
  }

  /// The key column, if this is declared a table of people.
  var personKey: Name? {
    subjects.first { subject in
      subject.table == nil && !references.contains { $0.columns.contains(subject.column) }
    }?.column
  }

  /// Whether the vault may not lose its passphrase while it has this table.
  var needsPassphrase: Bool { compartment.classification > .consumerGrade && acceptedRisk == nil }

  /// For a retention in days: its column, and the Unix time before which a row has expired.
  func expiry(at now: Date) -> (column: Name, cutoff: Double)? {
    guard let days = retention?.days, let column = retention?.column else { return nil }
    return (column, now.timeIntervalSince1970 - Double(days) * 86_400)
  }

  func allowedKinds(in column: Name) -> Set<String> {
    Set(exceptions.filter { $0.column == column }.map(\.kind))
  }

  mutating func renameColumn(_ old: Name, to new: Name) {
    if retention?.column == old { retention?.column = new }
    for index in subjects.indices where subjects[index].column == old {
      subjects[index].column = new
    }
    for index in exceptions.indices where exceptions[index].column == old {
      exceptions[index].column = new
    }
  }

  /// Takes the shape from a database that has the table with all of its foreign keys.
  mutating func readShape(from database: Connection) throws {
    let shape = try TableShape(name, on: database)
    let rows = try database.rows(
      "SELECT * FROM pragma_foreign_key_list(?) ORDER BY id, seq", [.text(name.description)])
    references = try Dictionary(grouping: rows) { try $0.decode("id", as: Int.self) }
      .sorted { $0.key > $1.key }.map { _, rows in
        try Reference(
          columns: rows.map { Name(try $0.decode("from")) }, parent: Name(rows[0].decode("table")),
          parentColumns: rows.compactMap { try ($0.decode("to") as String?).map { Name($0) } },
          onDelete: ForeignKey.Action(rawValue: rows[0].decode("on_delete")) ?? .noAction)
      }
    primaryKey = shape.primaryKey
    identity = shape.rowIDName.map { [$0] } ?? primaryKey
    let indexed = try database.rows(
      """
      SELECT i.name FROM pragma_index_list(?) AS l, pragma_index_info(l.name) AS i
      WHERE l."unique" GROUP BY l.name HAVING count(*) = 1 AND i.name NOT NULL
      """, [.text(name.description)])
    let unique =
      try indexed.map { Name(try $0.decode(String.self)) }
      + (primaryKey.count == 1 ? primaryKey : [])
    let keys = Set(primaryKey + references.flatMap(\.columns) + subjects.map(\.column))
    columns = shape.columns.map { column in
      Column(
        name: column.name, isRequired: column.isRequired || column.keyPosition > 0,
        isGenerated: column.isGenerated, isUnique: unique.contains(column.name),
        key: Self.key(column, isKey: keys.contains(column.name)))
    }
  }

  private static func key(_ column: TableShape.Column, isKey: Bool) -> Column.Key {
    let field = FieldName(column.name.description)
    let type = column.declaredType.folded
    guard isKey || field.isIdentifier, field.hint == nil else { return .no }
    if ["uuid", "guid", "uniqueidentifier"].contains(type) { return .yes }
    return type.utf8.firstRange(of: "int".utf8) == nil ? .perhaps : .yes
  }
}

extension TablePolicy.Exception {
  init(kind: String, column: Name, among kinds: [Finding.Kind]) throws {
    guard let known = kinds.first(where: { $0.description.folded == kind.folded }) else {
      throw CofferError(
        .invalidInput, "There is no detector \(kind).",
        hint: kind.suggestion(from: kinds.map(\.description)))
    }
    self.init(kind: known.description, column: column)
  }
}
