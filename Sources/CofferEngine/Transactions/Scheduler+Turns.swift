import CofferCore

/// Long work that must hold up neither the writers of this process nor another process.
extension Scheduler {
  /// A turn ends after this long, or with this many pages to commit. The commit and a checkpoint then take about
  /// as long again.
  private static let turnTime: Duration = .milliseconds(12)
  private static let turnPages: Int = 500
  /// Another process waits for the hand-overs too, so a turn is this many times shorter for it.
  private static let shorteningForPeer: Int = 3

  /// Calls `step`, which does a little and returns whether there is more, in as many short writes as it takes.
  /// If one fails, `state` is as the last commit left it.
  package func runInTurns<State: Sendable>(
    _ state: inout State, as kind: Transaction.Kind = .write, isUnderHold: Bool = false,
    _ step: @escaping @Sendable (inout State, Transaction) throws -> Bool
  ) async throws {
    var hasMore = true
    while hasMore {
      (state, hasMore) = try await run(kind, countsAsActivity: false, isUnderHold: isUnderHold) {
        [state, store] transaction in
        var state = state
        let start = ContinuousClock.now
        while try step(&state, transaction) {
          let time = start.duration(to: .now)
          let pages = try transaction.withConnection(\.changedPageCount)
          func isOver(_ factor: Int) -> Bool {
            time * factor >= Self.turnTime || pages * factor >= Self.turnPages
          }
          if isOver(1) || isOver(Self.shorteningForPeer) && store.lease.isWanted {
            return (state, true)
          }
        }
        return (state, false)
      }
    }
  }

  /// Runs `body` as a plain read. If that is not done in a moment, runs it again as a pinned one.
  package func runLongRead<T: Sendable>(
    isUnderHold: Bool = false, _ body: @escaping @Sendable (Transaction) throws -> T
  ) async throws -> T {
    do {
      return try await run(.read, countsAsActivity: false, isUnderHold: isUnderHold) {
        transaction in
        try transaction.interrupting(after: Self.turnTime) { try body(transaction) }
      }
    } catch is Transaction.OutOfTime {
      return try await run(.pinnedRead, countsAsActivity: false, isUnderHold: isUnderHold) {
        transaction in
        try transaction.releaseLease()
        return try body(transaction)
      }
    }
  }
}
