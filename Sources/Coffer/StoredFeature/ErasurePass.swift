/// What erasing a person takes away.
public struct Erasure: Sendable, Equatable {
  /// How many rows are deleted from each table, those that were appended and set aside too.
  public internal(set) var deletedRows: [String: Int] = [:]
  /// For each `table.column`, how many rows of other people stay, with that reference cleared.
  public internal(set) var clearedReferences: [String: Int] = [:]
  /// How many records are deleted from each collection.
  public internal(set) var deletedRecords: [String: Int] = [:]

  /// How many protected files are deleted.
  public internal(set) var deletedFiles: Int = 0

  /// Whether the vault has nothing of the person.
  public var isEmpty: Bool { deletedRows.isEmpty && deletedRecords.isEmpty && deletedFiles == 0 }
}
