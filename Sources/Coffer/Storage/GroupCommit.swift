/// Lets writers that come one after another share one sync of a log.
///
/// Each is a transaction of its own, so none can undo another's. It commits with no sync, passes
/// the writer's turn on, and waits here before it is acknowledged. Only commits to one file wait
/// together, so that after a power cut what is left is always a prefix of what was committed.
final class GroupCommit: Sendable {
  /// A commit that is in a log, and perhaps not on disk.
  final class Ticket: @unchecked Sendable {
    fileprivate let compartment: Compartment
    /// Where the log ended before it.
    fileprivate let mark: LogMark
    /// The state's monitor guards this.
    fileprivate var outcome: Result<Void, any Error>?

    fileprivate init(_ compartment: Compartment, mark: LogMark) {
      self.compartment = compartment
      self.mark = mark
    }
  }

  private struct State {
    var waiting: [Ticket] = []
    var isSyncing: Bool = false
    var syncCount: Int = 0
  }

  private let state: Monitor<State> = Monitor(State())

  /// How many commits wait for a sync, and how many syncs have begun.
  var counts: (waiting: Int, syncs: Int) { state.read { ($0.waiting.count, $0.syncCount) } }

  /// The newest commit that is not known to be on disk.
  var last: Ticket? { state.read { $0.waiting.last } }

  /// Whether a commit to `compartment` may wait with those that are waiting.
  func admits(_ compartment: Compartment) -> Bool {
    last?.compartment ?? compartment == compartment
  }

  /// The commit lock is held exclusively.
  func add(_ compartment: Compartment, mark: LogMark) -> Ticket {
    let ticket = Ticket(compartment, mark: mark)
    state.update { $0.waiting.append(ticket) }
    return ticket
  }

  /// Returns once `ticket` is on disk. If nobody is syncing, this thread does, for all that wait.
  /// If that fails they all fail, and are undone. The commit lock must not be held.
  func wait(for ticket: Ticket?, in store: Store) throws {
    guard let ticket else { return }
    func isOurTurn(_ state: State) -> Bool { ticket.outcome != nil || !state.isSyncing }
    let covered = state.update(when: isOurTurn) { state in
      guard ticket.outcome == nil else { return 0 }
      state.isSyncing = true
      state.syncCount += 1
      return state.waiting.count
    }
    if covered > 0 { sync(ticket.compartment, covering: covered, in: store) }
    try state.read { _ in ticket.outcome }?.get()
  }

  private func sync(_ compartment: Compartment, covering count: Int, in store: Store) {
    func settle(_ outcome: Result<Void, any Error>, count: Int) {
      state.update { state in
        for ticket in state.waiting.prefix(count) { ticket.outcome = outcome }
        state.waiting = Array(state.waiting.dropFirst(count))
        state.isSyncing = false
      }
    }
    do {
      try store.layout.directory.log(compartment).open(.update).syncData()
      settle(.success(()), count: count)
    } catch {
      store.commitLock.exclusive {
        // Later commits are behind these in the log, and one that failed meanwhile is too.
        let marks = state.read(\.waiting.first).map { [compartment: $0.mark] } ?? [:]
        store.state.update {
          $0.failedCommit = marks.merging($0.failedCommit ?? [:]) { earlier, _ in earlier }
        }
        settle(.failure(error), count: .max)
      }
    }
  }
}

extension Store {
  /// Returns once every commit so far is on disk.
  func syncCommits() throws { try groupCommit.wait(for: groupCommit.last, in: self) }

  /// Returns once every commit so far is on disk or has failed. Its own writer is told of a failure.
  func settleCommits() { try? syncCommits() }
}
