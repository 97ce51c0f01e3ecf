/// What one transaction has done that the audit log counts.
struct AccessTally {
  private var counts: [Access: Int] = [:]
  /// The runs of the latest statement, which are added up only when another comes.
  private var latest: StatementFacts?
  private var runs: Int = 0

  mutating func add(_ access: Access) { counts[access, default: 0] += 1 }

  mutating func addRun(of facts: StatementFacts) {
    guard !facts.accesses.isEmpty else { return }
    if facts !== latest {
      settle()
      latest = facts
    }
    runs += 1
  }

  /// Starts afresh. Nil if there is nothing to count.
  mutating func take() -> [Access: Int]? {
    guard latest != nil || !counts.isEmpty else { return nil }
    settle()
    defer { counts = [:] }
    return counts
  }

  private mutating func settle() {
    for access in latest?.accesses ?? [] { counts[access, default: 0] += runs }
    latest = nil
    runs = 0
  }
}
