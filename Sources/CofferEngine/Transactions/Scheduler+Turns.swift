import CofferCore

/// Long work that must hold up neither the writers of this process nor another process.
extension Scheduler {
  /// A turn ends after this long, or with this many pages to commit. The commit and a checkpoint then take about
  /// as long again.
  private static let turnTime: Duration = .milliseconds(12)
  private static let turnPages: Int = 500
  /// A turn is this many times shorter while a writer waits for it, and for a while after that. Not for another
  /// process: most of its wait is the hand-over, and there would be twice as many.
  private static let shortening: Int = 2
  private static let memoryOfWaiting: Duration = .seconds(1)

  /// Calls `step`, which does a little and returns whether there is more, in as many short writes as it takes.
  /// If one fails, `state` is as the last commit left it.
  package func runInTurns<State: Sendable>(
    _ state: inout State, as kind: Transaction.Kind = .write, isUnderHold: Bool = false,
    _ step: @escaping @Sendable (inout State, Transaction) throws -> Bool
  ) async throws {
    var hasMore = true
    var endOfDemand: Deadline?
    while hasMore {
      let isAwaited: Bool
      let isShort = endOfDemand?.hasPassed == false
      (state, hasMore, isAwaited) = try await run(
        kind, countsAsActivity: false, isUnderHold: isUnderHold
      ) {
        [self, state] transaction in
        var state = state
        let hasMore = try fillTurn(of: transaction, isShort: isShort) {
          try step(&state, transaction)
        }
        return (state, hasMore, writer.hasQueue)
      }
      guard hasMore else { break }
      if isAwaited { endOfDemand = Deadline(after: Self.memoryOfWaiting) }
      if store.lease.isWanted {
        await workers.perform(store.lease.giveWay)
      } else if isAwaited || isShort {
        // After a failure the log has everything still, and a commit's own checkpoint tries again, and reports.
        try? await workers.run { [self] in
          try LogEmptier(
            Set(Compartment.all), for: .background, isUnderHold: isUnderHold, scheduler: self
          ).copyEarly()
        }
      }
    }
  }

  /// Returns whether there is more.
  private func fillTurn(of transaction: Transaction, isShort: Bool, with step: () throws -> Bool)
    throws -> Bool
  {
    let start = ContinuousClock.now
    while try step() {
      let time = start.duration(to: .now)
      let pages = try transaction.withConnection(\.changedPageCount)
      func isOver(_ factor: Int) -> Bool {
        time * factor >= Self.turnTime || pages * factor >= Self.turnPages
      }
      if isOver(1)
        || isOver(Self.shortening) && (isShort || writer.hasQueue)
      {
        return true
      }
    }
    return false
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
