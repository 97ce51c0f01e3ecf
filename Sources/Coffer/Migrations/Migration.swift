/// A migration, and how the vault's history stands to its file.
public struct Migration: Sendable, Equatable {
  /// Later releases may add states.
  public struct State: Sendable, Hashable, CustomStringConvertible {
    /// A stable name.
    public let description: String

    /// Applied, and its file is unchanged.
    public static let applied: State = State(description: "applied")
    /// Not applied yet.
    public static let pending: State = State(description: "pending")
    /// Not applied, although a later one is.
    public static let late: State = State(description: "late")
    /// Applied, but its file has changed since.
    public static let edited: State = State(description: "edited")
    /// Applied, but it has no file.
    public static let missing: State = State(description: "missing")
  }

  /// The number in front of its name, without leading zeros.
  public let version: String
  /// The rest of its name.
  public let name: String
  /// How it stands.
  public let state: State
}

/// A vault's history laid beside a folder.
struct MigrationPlan {
  private let folder: MigrationFolder
  let entries: [(migration: Migration, file: MigrationFile?)]

  init(_ folder: MigrationFolder, history: [Catalog.Migration]) {
    self.folder = folder
    let applied = Dictionary(
      history.compactMap { record in MigrationVersion(record.version).map { ($0, record) } }
    ) { first, _ in first }
    let files = Dictionary(folder.files.map { ($0.version, $0) }) { first, _ in first }
    let newest = applied.keys.max()
    entries = Set(applied.keys).union(files.keys).sorted().map { version in
      let (record, file) = (applied[version], files[version])
      let state: Migration.State =
        if let record {
          file == nil ? .missing : file?.checksum == record.checksum ? .applied : .edited
        } else {
          version < newest ?? version ? .late : .pending
        }
      let name = file?.name ?? record?.name ?? ""
      return (Migration(version: version.description, name: name, state: state), file)
    }
  }

  /// The files to apply. Throws if the history and the folder disagree.
  func pending() throws -> [MigrationFile] {
    for (migration, file) in entries {
      let label = file?.path ?? "\(migration.version)_\(migration.name).sql"
      switch migration.state {
      case .edited:
        throw mismatch(
          "\(label) has changed since it was applied.",
          "Put it back as it was, and make the change in a new migration.")
      case .late:
        throw mismatch(
          "\(label) has not been applied, but a later migration has.", "Give it a higher number.")
      case .missing where MigrationVersion(migration.version) > folder.files.last?.version:
        throw mismatch(
          "The vault is newer than \(folder.path): it has \(label) applied, which is not there.",
          "Use the newer version of the service, or restore the file.")
      case .missing:
        throw mismatch("\(label) was applied, but is not in \(folder.path).", "Restore the file.")
      default:
        break
      }
    }
    return entries.filter { $0.migration.state == .pending }.compactMap(\.file)
  }

  private func mismatch(_ message: String, _ hint: String) -> CofferError {
    CofferError(.historyMismatch, message, hint: hint)
  }
}

private func > (lhs: MigrationVersion?, rhs: MigrationVersion?) -> Bool {
  guard let lhs, let rhs else { return rhs == nil }
  return rhs < lhs
}
