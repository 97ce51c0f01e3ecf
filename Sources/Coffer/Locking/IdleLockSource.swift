/// Locks when nobody has been active for a while.
///
/// ```swift
/// let idle = IdleLockSource(after: .seconds(120))
/// try vault.follow(idle)
/// // On each touch of the screen:
/// idle.noteActivity()
/// ```
///
/// An unlock counts as activity. Reads and writes do not: a service makes those with nobody there.
public final class IdleLockSource: LockSource {
  private struct Timer {
    /// Nil from a lock until the next activity.
    var deadline: Deadline?
    var isCancelled: Bool = false
  }

  private let limit: Duration
  private let timers: Registry<Monitor<Timer>> = Registry()

  /// A source that locks `limit` after the last activity.
  public init(after limit: Duration) { self.limit = limit }

  /// Starts the time afresh.
  public func noteActivity() {
    for timer in timers.values { timer.update { $0.deadline = Deadline(after: limit) } }
  }

  /// Called by `Vault.follow(_:)`.
  public func connect(to receiver: LockReceiver) -> Subscription {
    let timer = Monitor(Timer(deadline: Deadline(after: limit)))
    let entry = timers.add(timer)
    let unlocks = receiver.onUnlock { [limit] in
      timer.update { $0.deadline = Deadline(after: limit) }
    }
    WorkerPool().submit {
      while timer.update(
        when: \.isCancelled, orAt: \.deadline, { $0.deadline.take() != nil && !$0.isCancelled })
      {
        receiver.requestLock()
      }
    }
    return Subscription {
      entry.cancel()
      unlocks?.cancel()
      timer.update { $0.isCancelled = true }
    }
  }
}
