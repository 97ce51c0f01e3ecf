/// A table in which a feature keeps its data. docs/format.md specifies each.
struct FeatureTable: Sendable {
  /// It begins with `Name.reservedPrefix`.
  let name: Name
  /// Whether a compartment's file has it.
  let isIn: @Sendable (Compartment) -> Bool
  /// Makes it in a new file, which is the connection's main one.
  let create: @Sendable (Connection) throws -> Void

  /// The attached compartments that have it.
  func homes(on connection: VaultConnection) -> [Compartment] { connection.attached.filter(isIn) }

  /// Each attached compartment's copy of it.
  func copies(on connection: VaultConnection) -> [TableInFile] {
    homes(on: connection).map { (name, $0) }
  }

  /// Whether `condition` holds for a row in any attached compartment.
  func hasRow(where condition: String, on connection: VaultConnection) throws -> Bool {
    try homes(on: connection).contains {
      try connection.hasRow(in: "\($0.qualify(name)) WHERE \(condition)")
    }
  }

  /// Whether it has a row in an attached compartment that is above consumer grade.
  func hasSensitiveRow(on connection: VaultConnection) throws -> Bool {
    try homes(on: connection).contains {
      try $0.classification > .consumerGrade && connection.hasRow(in: $0.qualify(name))
    }
  }

  /// For a column that holds the name of a user's table.
  func rename(
    table old: Name, to new: Name, inColumn column: String, on connection: VaultConnection
  ) throws {
    for home in homes(on: connection) {
      try connection.runInternal(
        "UPDATE \(home.qualify(name)) SET \(column) = ? WHERE \(column) = ?",
        [.text(new.description), .text(old.description)])
    }
  }
}

extension FeatureTable {
  /// `definitions` are its `CREATE TABLE` and whatever else a new file needs of it.
  init(_ name: Name, definitions: [String], in isIn: @escaping @Sendable (Compartment) -> Bool) {
    self.init(name: name, isIn: isIn) { connection in
      for definition in definitions { try connection.run(definition) }
    }
  }
}
