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

  static let repeatableVersion: String = "R"

  /// The number in front of its name, without leading zeros. `R` for a repeatable one, as Flyway has.
  public let version: String
  /// The rest of its name.
  public let name: String
  /// How it stands, or after a dry run how it would.
  public let state: State
  /// If it has just been run, what it changed in the schema, in words.
  public internal(set) var changes: [String] = []
}
