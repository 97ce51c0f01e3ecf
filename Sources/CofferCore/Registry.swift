/// Values that stay registered until their subscription is cancelled, in order of arrival.
package final class Registry<Value: Sendable>: Sendable {
  private let state: Monitor<(lastID: Int, entries: [(id: Int, value: Value)])> = Monitor((0, []))

  package init() {}

  package var values: [Value] { state.read { $0.entries.map(\.value) } }

  package func add(_ value: Value) -> Subscription {
    let id = state.update { state in
      state.lastID += 1
      state.entries.append((state.lastID, value))
      return state.lastID
    }
    return Subscription { [weak self] in
      // Released outside the lock: a value's deinit may do anything.
      _ = self?.state.update { state in
        state.entries.firstIndex { $0.id == id }.map { state.entries.remove(at: $0) }
      }
    }
  }

  package func removeAll() -> [Value] {
    state.update { state in
      defer { state.entries = [] }
      return state.entries.map(\.value)
    }
  }
}
