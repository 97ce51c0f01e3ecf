import Glibc

/// A mutex that is held while other work is done, and so has a place in `LockRank`.
///
/// Its only state is the pthread mutex, which any thread may use.
@usableFromInline package struct OrderedMutex: ~Copyable, @unchecked Sendable {
  @usableFromInline let mutex: UnsafeMutablePointer<pthread_mutex_t> = .allocate(capacity: 1)
  @usableFromInline let place: LockPlace

  package init(_ rank: LockRank, of vault: Directory? = nil) {
    place = LockPlace(rank, of: vault)
    pthread_mutex_init(mutex, nil)
  }

  deinit {
    pthread_mutex_destroy(mutex)
    mutex.deallocate()
  }

  @inlinable package func withLock<T>(_ body: () throws -> T) rethrows -> T {
    place.willLock()
    pthread_mutex_lock(mutex)
    defer { unlock() }
    return try body()
  }

  /// Runs `body` unless another thread holds the mutex. It never waits, so it may come out of order.
  package func ifFree(_ body: () -> Void) {
    guard pthread_mutex_trylock(mutex) == 0 else { return }
    place.willLock(waits: false)
    defer { unlock() }
    body()
  }

  @inlinable func unlock() {
    pthread_mutex_unlock(mutex)
    place.didUnlock()
  }
}
