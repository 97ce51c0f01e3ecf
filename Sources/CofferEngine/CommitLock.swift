import CofferCore
import CofferStorage

/// Keeps snapshots and commits apart: any number may take snapshots, or one may commit.
///
/// SQLite commits attached files one by one, so a snapshot that was taken meanwhile could see half of a
/// commit. A change of keys counts as a commit: no connection is opened with a key that is being retired.
///
/// The two sides alternate when both wait, so neither starves.
final class CommitLock: Sendable {
  /// The proof that the lock is held by one of several. A function that needs that takes it.
  struct Shared: ~Copyable { fileprivate init() {} }

  /// The proof that the lock is held alone.
  struct Exclusive: ~Copyable { fileprivate init() {} }
  private struct State {
    var sharers: Int = 0
    var isExclusive: Bool = false
    var waitingSharers: Int = 0
    var waitingExclusives: Int = 0
    /// How many sharers go before the next exclusive holder.
    var owedToSharers: Int = 0

    var admitsSharer: Bool { !isExclusive && (waitingExclusives == 0 || owedToSharers > 0) }
    var admitsExclusive: Bool { !isExclusive && sharers == 0 && owedToSharers == 0 }
  }

  private let state: Monitor<State> = Monitor(State())
  private let place: LockPlace

  init(of directory: VaultDirectory) { place = LockPlace(.commit, of: directory.handle) }

  func shared<T>(_ body: (borrowing Shared) throws -> T) rethrows -> T {
    place.willLock()
    defer { place.didUnlock() }
    state.update { $0.waitingSharers += 1 }
    state.update(when: \.admitsSharer) {
      $0.waitingSharers -= 1
      $0.owedToSharers = max(0, $0.owedToSharers - 1)
      $0.sharers += 1
    }
    defer { state.update { $0.sharers -= 1 } }
    return try body(Shared())
  }

  func exclusive<T>(_ body: (borrowing Exclusive) throws -> T) rethrows -> T {
    place.willLock()
    defer { place.didUnlock() }
    state.update { $0.waitingExclusives += 1 }
    state.update(when: \.admitsExclusive) {
      $0.waitingExclusives -= 1
      $0.isExclusive = true
    }
    defer {
      state.update {
        $0.isExclusive = false
        $0.owedToSharers = $0.waitingSharers
      }
    }
    return try body(Exclusive())
  }
}
