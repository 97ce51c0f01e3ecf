/// One migration, ready to run.
struct MigrationUnit: Sendable {
  enum Body: Sendable {
    case sql(MigrationScript)
    case swift(Migrations.Step)
    /// It cannot run, which matters only once it has to.
    case unusable(CofferError)
  }

  /// What stands for the checksum of code.
  static let codeChecksum: String = "code"

  /// Nil for a repeatable migration.
  let version: MigrationVersion?
  let name: String
  /// For messages.
  let path: String
  let checksum: String
  let up: Body
  /// Nil if it has none.
  var down: Body?
  /// Its down part where release 1.0 applied it, which read some files otherwise.
  var downAfterFirstRelease: Body?
  /// Whether release 1.0 passed over its file.
  var wasPassedOver: Bool = false

  /// Why its file cannot be applied. Where it has been applied, that is no obstacle.
  var refusal: CofferError? {
    if case .unusable(let error) = up, checksum != Self.codeChecksum { error } else { nil }
  }

  func migration(_ state: Migration.State, changes: [String] = []) -> Migration {
    Migration(
      version: version?.description ?? Migration.repeatableVersion, name: name, state: state,
      changes: changes)
  }
}
