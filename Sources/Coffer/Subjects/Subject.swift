import FoundationEssentials

/// A person, named by a table and a key in it. Its `description` does not show the key.
public struct Subject: Sendable, Hashable, CustomStringConvertible, CustomReflectable {
  /// The table of people.
  public let table: String
  /// The value of its `subject` column, or else of its primary key.
  public let key: String

  /// The person with this key.
  public init(table: String, key: some LosslessStringConvertible) {
    self.table = table
    self.key = key.description
  }

  /// The person with this UUID, however it is stored.
  public init(table: String, key: UUID) {
    self.init(table: table, key: key.uuidString.lowercased())
  }

  /// Names only the table.
  public var description: String { "<a person in \(table)>" }

  /// Shows nothing, so that `dump` leaks nothing.
  public var customMirror: Mirror { Mirror(self, children: []) }

  /// With the table's name as the schema spells it.
  func resolved(in schema: Schema) throws -> Subject {
    Subject(table: try people(in: schema).table.name.description, key: key)
  }

  func people(in schema: Schema) throws -> (table: TablePolicy, key: Name) {
    guard let policy = schema.policy(of: Name(table)) else {
      throw CofferError(
        .notFound, "The vault has no table \(table).",
        hint: table.closest(in: schema.catalog.tables.map(\.name.description)).map {
          "Did you mean \($0)?"
        })
    }
    guard let key = policy.erasureKey else {
      throw CofferError(
        .invalidInput, "Table \(policy.name) has no single key to name a person by.",
        hint: "Give it a `-- coffer:subject COLUMN` directive.", table: table)
    }
    return (policy, key)
  }

  var uuid: UUID? { UUID(uuidString: key) }

  /// The key as a column of any type may hold it.
  var spellings: [SQLValue] {
    let number = Int64(key).flatMap { String($0) == key ? SQLValue.integer($0) : nil }
    return [.text(key)] + [number].compactMap { $0 } + (uuid?.spellings ?? [])
  }
}
