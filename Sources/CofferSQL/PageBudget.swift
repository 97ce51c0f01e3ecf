import CCofferShims

/// Memory that the page caches of several connections share, each as it needs it.
package final class PageBudget: @unchecked Sendable {
  private let handle: OpaquePointer?

  package init(bytes: Int) { handle = coffer_budget_new(max(0, bytes)) }

  deinit { coffer_budget_free(handle) }

  package var bytesUsed: Int { coffer_budget_used(handle) }

  /// The files that `body` opens or attaches draw on this. Their connections must keep it.
  package func covering<T>(_ body: () throws -> T) rethrows -> T {
    coffer_budget_use(handle)
    defer { coffer_budget_use(nil) }
    return try body()
  }
}
