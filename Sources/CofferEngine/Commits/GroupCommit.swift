import CofferCore
import CofferStorage

/// The commits that share the next sync of a log.
///
/// Each is a transaction of its own, so none can undo another's. It commits with no sync, passes
/// the writer's turn on, and waits for its ticket before it is published and acknowledged. Only commits to one file wait
/// together, so that after a power cut what is left is always a prefix of what was committed.
struct GroupCommit {
  /// A commit that is in a log, and perhaps not on disk. The committer's monitor guards `outcome`.
  final class Ticket: @unchecked Sendable {
    let compartment: Compartment
    /// Where the log ended before it.
    let mark: LogMark
    let publication: Publication
    fileprivate var outcome: Result<Void, any Error>?

    fileprivate init(_ compartment: Compartment, mark: LogMark, publication: Publication) {
      self.publication = publication
      self.compartment = compartment
      self.mark = mark
    }
  }

  /// Oldest first.
  private(set) var waiting: [Ticket] = []
  /// How many syncs have begun.
  private(set) var syncCount: Int = 0
  private var isSyncing: Bool = false

  /// Whether a commit to `compartment` may wait with those that are waiting.
  func admits(_ compartment: Compartment) -> Bool {
    waiting.last?.compartment ?? compartment == compartment
  }

  mutating func add(_ compartment: Compartment, mark: LogMark, publication: Publication) -> Ticket {
    let ticket = Ticket(compartment, mark: mark, publication: publication)
    waiting.append(ticket)
    return ticket
  }

  /// Nil until a sync has covered it.
  func outcome(of ticket: Ticket) -> Result<Void, any Error>? { ticket.outcome }

  /// Whether `ticket` has nothing to wait for: it is settled, or nobody is syncing.
  func isTurn(of ticket: Ticket) -> Bool { ticket.outcome != nil || !isSyncing }

  /// Returns how many commits the caller's sync is to cover; nil if `ticket` needs none.
  mutating func beginSync(for ticket: Ticket) -> Int? {
    guard ticket.outcome == nil else { return nil }
    isSyncing = true
    syncCount += 1
    return waiting.count
  }

  mutating func endSync(_ outcome: Result<Void, any Error>, covering count: Int) {
    for ticket in waiting.prefix(count) { ticket.outcome = outcome }
    waiting = Array(waiting.dropFirst(count))
    isSyncing = false
  }
}
