/// A hook or a lock source that is in effect until it is cancelled or the vault closes.
/// Dropping the subscription does not cancel it.
public final class Subscription: Sendable {
  private let onCancel: Monitor<(@Sendable () -> Void)?>

  /// `onCancel` runs at most once.
  public init(onCancel: @escaping @Sendable () -> Void) { self.onCancel = Monitor(onCancel) }

  /// Ends it.
  public func cancel() { onCancel.update { $0.take() }?() }
}

/// Values that stay registered until their subscription is cancelled, in order of arrival.
final class Registry<Value: Sendable>: Sendable {
  private let state: Monitor<(lastID: Int, entries: [(id: Int, value: Value)])> = Monitor((0, []))

  var values: [Value] { state.read { $0.entries.map(\.value) } }

  func add(_ value: Value) -> Subscription {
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

  func removeAll() -> [Value] {
    state.update { state in
      defer { state.entries = [] }
      return state.entries.map(\.value)
    }
  }
}
