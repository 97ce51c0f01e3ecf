/// A lock that any number may share, or one may have alone. The two sides alternate when both wait, so neither starves.
package final class SharedMutex: Sendable {
  private struct State {
    var sharers: Int = 0
    var isExclusive: Bool = false
    var waitingSharers: Int = 0
    var waitingExclusives: Int = 0
    /// How many sharers go before the next exclusive holder.
    var owedToSharers: Int = 0

    var admitsSharer: Bool { !isExclusive && (waitingExclusives == 0 || owedToSharers > 0) }
    var admitsExclusive: Bool { !isExclusive && sharers == 0 && owedToSharers == 0 }

    mutating func shareAtOnce() -> Bool {
      guard !isExclusive, waitingExclusives == 0 else { return false }
      sharers += 1
      return true
    }
  }

  private let state: Monitor<State> = Monitor(State())
  private let place: LockPlace

  package init(_ rank: LockRank, of vault: Directory) { place = LockPlace(rank, of: vault) }

  /// A thread that has it shared must not take it again.
  package func shared<T>(_ body: () throws -> T) rethrows -> T {
    place.willLock()
    let mustWait = state.update(waking: .nobody) { state in
      if state.shareAtOnce() { return false }
      state.waitingSharers += 1
      return true
    }
    if mustWait {
      state.update(when: \.admitsSharer) {
        $0.waitingSharers -= 1
        $0.owedToSharers = max(0, $0.owedToSharers - 1)
        $0.sharers += 1
      }
    }
    defer { endSharing() }
    return try body()
  }

  /// Nil if it would have to wait.
  package func sharedIfFree<T>(_ body: () throws -> T?) rethrows -> T? {
    guard state.update(waking: .nobody, { $0.shareAtOnce() }) else { return nil }
    place.willLock(waits: false)
    defer { endSharing() }
    return try body()
  }

  package func exclusive<T>(_ body: () throws -> T) rethrows -> T {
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
    return try body()
  }

  private func endSharing() {
    state.update { $0.sharers -= 1 }
    place.didUnlock()
  }
}
