/// The number in front of a migration's name: of any length, and with dots in a Flyway folder.
struct MigrationVersion: Sendable, Hashable, Comparable, CustomStringConvertible {
  static let zero: MigrationVersion = MigrationVersion(parts: ["0"])

  /// Without leading zeros, and with no last part of zero.
  let parts: [String]

  private init(parts: [String]) { self.parts = parts }

  /// Also takes Diesel's `2024-01-31-120000`, which may have a counter after it.
  init?(_ text: some StringProtocol) {
    let split = { (mark: Character) -> [String] in
      String(text).split(separator: mark, omittingEmptySubsequences: false).map { String($0) }
    }
    let dashed = split("-")
    let pieces = dashed.count >= 4 ? [dashed.prefix(4).joined()] + dashed.dropFirst(4) : split(".")

    guard pieces.allSatisfy({ !$0.isEmpty && $0.utf8.allSatisfy { $0 &- 48 < 10 } }) else {
      return nil
    }
    var parts = pieces.map { String($0.dropLast().drop { $0 == "0" }) + $0.suffix(1) }
    while parts.count > 1, parts.last == "0" { parts.removeLast() }
    self.parts = parts
  }

  /// For a version that someone typed, perhaps as a whole file name.
  init(typed text: String) throws {
    guard
      let version = MigrationVersion(text) ?? MigrationName(text)?.version
        ?? MigrationName(text + ".sql")?.version
    else {
      throw CofferError(
        .invalidInput, "\(text) is not a migration's version.",
        hint: "Give the number in front of its name.")
    }
    self = version
  }

  var description: String { parts.joined(separator: ".") }

  static func < (lhs: Self, rhs: Self) -> Bool {
    lhs.parts.lexicographicallyPrecedes(rhs.parts) { ($0.count, $0) < ($1.count, $1) }
  }
}
