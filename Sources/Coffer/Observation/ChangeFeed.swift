/// Tells observers which tables commits have changed, and when the layout has.
final class ChangeFeed: Sendable {
  /// What has happened since an observer last looked.
  struct Changes {
    var tables: Set<Name> = []
    var hasNewLayout: Bool = false
    /// Another process has committed, to any table.
    var isUnknown: Bool = false
  }

  /// One observer's end of the feed. Changes pile up in it, so a slow observer costs nothing.
  final class Inbox: Sendable {
    /// Has an element whenever there may be changes.
    let wakeUps: AsyncStream<Void>
    fileprivate let waker: AsyncStream<Void>.Continuation
    fileprivate let changes: Monitor<Changes> = Monitor(Changes())

    init() { (wakeUps, waker) = AsyncStream.makeStream(bufferingPolicy: .bufferingNewest(1)) }

    func take() -> Changes {
      changes.update { changes in
        defer { changes = Changes() }
        return changes
      }
    }
  }

  private let inboxes: Registry<Inbox> = Registry()
  private let commitListeners: Registry<@Sendable (_ hasQueuedRows: Bool) -> Void> = Registry()

  func add(_ inbox: Inbox) -> Subscription { inboxes.add(inbox) }

  /// `listener` runs on the committing thread, before the commit is acknowledged.
  func onCommit(_ listener: @escaping @Sendable (_ hasQueuedRows: Bool) -> Void) {
    _ = commitListeners.add(listener)
  }

  func didChangeElsewhere() { post { $0.isUnknown = true } }

  func didCommit(_ statements: [StatementFacts], hasQueuedRows: Bool) {
    for listener in commitListeners.values { listener(hasQueuedRows) }
    post { $0.tables.formUnion(statements.flatMap(\.writtenTables)) }
  }

  func didChangeLayout() { post { $0.hasNewLayout = true } }

  private func post(_ change: (inout Changes) -> Void) {
    for inbox in inboxes.values {
      inbox.changes.update(change)
      inbox.waker.yield()
    }
  }
}
