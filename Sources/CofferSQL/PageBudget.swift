import CCofferShims

/// Memory that the page caches of several connections share, each as it needs it.
///
/// The C code behind `handle` has a mutex of its own.
package final class PageBudget: @unchecked Sendable {
  fileprivate let handle: OpaquePointer?

  package init(bytes: Int) { handle = coffer_budget_new(max(0, bytes)) }

  deinit { coffer_budget_free(handle) }

  package var bytesUsed: Int { coffer_budget_used(handle) }

}

/// One file's use of a budget. Its connection must keep it until the file is closed.
package final class PageCache {
  private let budget: PageBudget
  private let flag: UnsafeMutablePointer<Bool> = .allocate(capacity: 1)

  package init(_ budget: PageBudget) {
    self.budget = budget
    flag.initialize(to: false)
  }

  deinit { flag.deallocate() }

  /// It serves the file that `body` opens or attaches.
  package func serving<T>(_ body: () throws -> T) rethrows -> T {
    coffer_budget_use(budget.handle, flag)
    defer { coffer_budget_use(nil, nil) }
    return try body()
  }

  /// Set when a page was not at hand. Never set if SQLite started before Coffer could give it its cache.
  package var hasMissed: Bool {
    get { flag.pointee }
    set { flag.pointee = newValue }
  }
}
