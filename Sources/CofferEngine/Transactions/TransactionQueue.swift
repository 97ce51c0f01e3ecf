import CofferCore

/// Admits a limited number of transactions, in the order in which they came. One that waits
/// occupies no thread.
final class TransactionQueue: Sendable {
  typealias Arrival = @Sendable (_ isAdmitted: Bool) -> Void

  private struct State {
    var free: Int
    var waiting: Queue<(id: ObjectIdentifier, arrive: Arrival)> = Queue()
  }

  private let state: Monitor<State>

  init(capacity: Int) { state = Monitor(State(free: capacity)) }

  var queueLength: Int { state.read(\.waiting.count) }
  var hasQueue: Bool { queueLength > 0 }

  /// Calls `arrive` exactly once.
  func enter(_ id: ObjectIdentifier, _ arrive: @escaping Arrival) {
    let isAdmitted = state.update { state in
      guard state.free > 0 else {
        state.waiting.append((id, arrive))
        return false
      }
      state.free -= 1
      return true
    }
    if isAdmitted { arrive(true) }
  }

  /// Blocks until admitted.
  func enter(_ id: ObjectIdentifier) {
    let isAdmitted = state.update { state in
      defer { state.free = max(0, state.free - 1) }
      return state.free > 0
    }
    if isAdmitted { return }
    let admitted = Monitor(false)
    enter(id) { _ in admitted.update { $0 = true } }
    admitted.update(when: { $0 }, { _ in })
  }

  /// Takes a transaction out of the queue, if it is still there.
  func withdraw(_ id: ObjectIdentifier) {
    state.update { $0.waiting.remove { $0.id == id } }?.arrive(false)
  }

  func leave() {
    let next = state.update { state in
      if state.waiting.isEmpty { state.free += 1 }
      return state.waiting.popFirst()
    }
    next?.arrive(true)
  }
}
