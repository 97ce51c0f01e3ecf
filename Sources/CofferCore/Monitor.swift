import Glibc

/// Whom a change wakes. Any but `all` is for waiters that all wait for the same thing.
@usableFromInline package enum Waking {
  case all, one, nobody
}

/// A mutex with a condition to wait on, guarding `State`. It is a leaf in `LockRank`, unless it says otherwise.
///
/// Built on pthreads because Thread Sanitizer reports false races on `Synchronization.Mutex`.
/// `mutex` guards `state` and `waiters`.
@usableFromInline package final class Monitor<State>: @unchecked Sendable {
  @usableFromInline let mutex: UnsafeMutablePointer<pthread_mutex_t> = .allocate(capacity: 1)
  @usableFromInline let condition: UnsafeMutablePointer<pthread_cond_t> = .allocate(capacity: 1)
  @usableFromInline let place: LockPlace
  @exclusivity(unchecked) @usableFromInline var state: State
  @exclusivity(unchecked) @usableFromInline var waiters: Int = 0

  package init(_ state: State, rank: LockRank = .leaf) {
    self.state = state
    place = LockPlace(rank)
    pthread_mutex_init(mutex, nil)
    var attributes = pthread_condattr_t()
    pthread_condattr_init(&attributes)
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC)
    pthread_cond_init(condition, &attributes)
    pthread_condattr_destroy(&attributes)
  }

  deinit {
    pthread_cond_destroy(condition)
    pthread_mutex_destroy(mutex)
    condition.deallocate()
    mutex.deallocate()
  }

  /// Looks at the state.
  @inlinable package func read<T>(_ body: (State) throws -> T) rethrows -> T {
    lock()
    defer { unlock(waking: .nobody) }
    return try body(state)
  }

  /// Changes the state, and wakes whoever waits on it.
  @discardableResult
  @inlinable package func update<T>(waking: Waking = .all, _ body: (inout State) throws -> T)
    rethrows -> T
  {
    lock()
    defer { unlock(waking: waking) }
    return try body(&state)
  }

  /// Waits until `isReady` holds, then changes the state without letting go of it in between.
  @discardableResult
  @inlinable package func update<T>(when isReady: (State) -> Bool, _ body: (inout State) -> T) -> T
  {
    update(when: isReady, orAt: { _ in nil }, body)
  }

  /// Like `update(when:_:)`, but runs `body` anyway at the deadline, which may move meanwhile.
  @discardableResult
  @inlinable package func update<T>(
    when isReady: (State) -> Bool, orAt deadline: (State) -> Deadline?, waking: Waking = .all,
    _ body: (inout State) -> T
  ) -> T {
    lock()
    defer { unlock(waking: waking) }
    while !isReady(state) {
      guard wait(until: deadline(state)) else { break }
    }

    return body(&state)
  }

  /// Blocks until `isReady` holds, or a deadline that another thread may bring forward passes.
  @discardableResult
  package func wait(until isReady: (State) -> Bool, deadline: () -> Deadline) -> Bool {
    while !read(isReady) {
      if deadline().hasPassed { return false }
      let slice = min(deadline(), Deadline(after: .milliseconds(50)))
      update(when: isReady, orAt: { _ in slice }, { _ in })
    }
    return true
  }

  /// False if `limit` had already passed.
  @usableFromInline func wait(until limit: Deadline?) -> Bool {
    if limit?.hasPassed == true { return false }
    waiters += 1
    defer { waiters -= 1 }
    if var time = limit?.time {
      pthread_cond_timedwait(condition, mutex, &time)
    } else {
      pthread_cond_wait(condition, mutex)
    }
    return true
  }

  @inlinable func lock() {
    place.willLock()
    pthread_mutex_lock(mutex)
  }

  @inlinable func unlock(waking: Waking) {
    if waiters > 0 {
      switch waking {
      case .all: pthread_cond_broadcast(condition)
      case .one: pthread_cond_signal(condition)
      case .nobody: break
      }
    }
    pthread_mutex_unlock(mutex)
    place.didUnlock()
  }
}
