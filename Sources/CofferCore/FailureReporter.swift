/// Tells the operator of a failure in work that has no caller to throw to.
package final class FailureReporter: Sendable {
  /// Such work is tried again and again, and mostly fails the same way.
  private static let quietTime: Duration = .seconds(60)

  private let notify: @Sendable (Notice) -> Void
  private let recent: Monitor<[String: Deadline]> = Monitor([:])

  package init(_ notify: @escaping @Sendable (Notice) -> Void) { self.notify = notify }

  /// Says nothing if the work only met a lock, a close or its own cancellation.
  package func report(_ error: any Error, as kind: Notice.Kind, _ consequence: String) {
    let code = (error as? CofferError)?.code
    guard code != .locked, code != .closed, !(error is CancellationError) else { return }
    report(kind, "\(consequence) \(error)")
  }

  /// Says nothing if it has just said the same.
  package func report(_ kind: Notice.Kind, _ text: String) {
    let isNews = recent.update { recent in
      recent = recent.filter { !$0.value.hasPassed }
      guard recent[text] == nil else { return false }
      recent[text] = Deadline(after: Self.quietTime)
      return true
    }
    if isNews { notify(Notice(kind, text)) }
  }

  package func attempt(
    _ kind: Notice.Kind, orSay consequence: @autoclosure () -> String, _ work: () throws -> Void
  ) {
    do { try work() } catch { report(error, as: kind, consequence()) }
  }

  package func attempt(
    _ kind: Notice.Kind, orSay consequence: String, _ work: () async throws -> Void
  )
    async
  {
    do { try await work() } catch { report(error, as: kind, consequence) }
  }
}
