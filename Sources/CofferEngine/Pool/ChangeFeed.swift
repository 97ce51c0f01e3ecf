import CofferCore
import CofferSQL

/// Tells observers which tables commits have changed, and when the layout has.
package final class ChangeFeed: Sendable {
  /// What has happened since an observer last looked.
  package struct Changes {
    package var tables: Set<Name> = []
    package var hasNewLayout: Bool = false
    /// Another process has committed, to any table.
    package var isUnknown: Bool = false
  }

  /// One observer's end of the feed. Changes pile up for it, so a slow observer costs nothing.
  package final class Inbox: Sendable {
    /// Has an element whenever there may be changes.
    package let wakeUps: AsyncStream<Void>
    fileprivate let waker: AsyncStream<Void>.Continuation
    package init() {
      (wakeUps, waker) = AsyncStream.makeStream(bufferingPolicy: .bufferingNewest(1))
    }
  }

  package typealias CommitListener = @Sendable (_ hasQueuedRows: Bool) -> Void

  private struct State {
    var unread: [ObjectIdentifier: (inbox: Inbox, changes: Changes)] = [:]
    var commitListeners: [CommitListener] = []
  }

  private let state: Monitor<State> = Monitor(State())

  package func add(_ inbox: Inbox) -> Subscription {
    let id = ObjectIdentifier(inbox)
    state.update { $0.unread[id] = (inbox, Changes()) }
    return Subscription { [weak self] in
      _ = self?.state.update { $0.unread.removeValue(forKey: id) }
    }
  }

  /// What has piled up for `inbox` since the last call.
  package func take(for inbox: Inbox) -> Changes {
    state.update { state in
      defer { state.unread[ObjectIdentifier(inbox)]?.changes = Changes() }
      return state.unread[ObjectIdentifier(inbox)]?.changes ?? Changes()
    }
  }

  /// `listener` runs once the commit can be read, before it is acknowledged.
  package func onCommit(_ listener: @escaping CommitListener) {
    state.update { $0.commitListeners.append(listener) }
  }

  package func didChangeElsewhere() { post { $0.isUnknown = true } }

  func didCommit(_ commit: Publication) {
    for listener in state.read(\.commitListeners) { listener(commit.hasQueuedRows) }
    post { $0.tables.formUnion(commit.tables) }
  }

  package func didChangeLayout() { post { $0.hasNewLayout = true } }

  private func post(_ change: (inout Changes) -> Void) {
    let inboxes = state.update { state in
      state.unread = state.unread.mapValues { entry in
        var entry = entry
        change(&entry.changes)
        return entry
      }
      return state.unread.values.map(\.inbox)
    }
    for inbox in inboxes { inbox.waker.yield() }
  }
}
