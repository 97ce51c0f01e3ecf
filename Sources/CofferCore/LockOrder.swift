import Glibc

/// The one order in which a thread may take Coffer's locks: only downwards in this list.
///
/// Six locks are held while other work is done, and each is one vault's. Every other is a leaf.
/// Debug builds check each acquisition, and stop at one that is out of order.
@usableFromInline package enum LockRank: Int, Sendable {
  /// A program's own, under which it may call a vault.
  case caller
  /// `Keyring`, from opening the keybag to writing it. A change of passphrase queries meanwhile.
  case keybag
  /// `Transaction`, for each call that its closure makes. A thread that makes a demand only tries it.
  case transaction
  /// `Committer`, while it undoes a failed commit.
  case recovery
  /// `CommitLock`, shared or exclusive. A thread that has it shared must not take it again.
  case commit
  /// The part of `CommitLock` that keeps snapshots apart from the publishing of commits.
  case snapshot
  /// `AuditLog`, for its file and its key.
  case auditLog
  /// A `Monitor` around one type's private state, under which nothing is called that could lock.
  case leaf
  /// `SecretHeap`. A secret may be released anywhere.
  case secretHeap
}

/// Where one lock stands in the order.
@usableFromInline package struct LockPlace: Sendable {
  private let rank: LockRank
  /// Code of the application's, such as an SQL function, may use one vault under a lock of another.
  private let vault: ObjectIdentifier?

  package init(_ rank: LockRank, of vault: Directory? = nil) {
    self.rank = rank
    self.vault = vault.map(ObjectIdentifier.init)
  }

  /// Call before taking the lock, or with `waits` false after a try has succeeded: that cannot deadlock.
  @inlinable package func willLock(waits: Bool = true) {
    #if DEBUG
      push(checking: waits)
    #endif
  }

  @inlinable package func didUnlock() {
    #if DEBUG
      pop()
    #endif
  }

  /// Whether a thread that holds `held` may wait for this.
  package func mayFollow(_ held: LockPlace) -> Bool {
    held.rank.rawValue < rank.rawValue
      || held.rank.rawValue < LockRank.leaf.rawValue && held.vault != vault
  }

  #if DEBUG
    @usableFromInline func push(checking: Bool) {
      let held = HeldLocks.ofThisThread
      if checking, !held.places.isEmpty, let earlier = held.places.first(where: { !mayFollow($0) })
      {
        preconditionFailure(
          "Out of order: a \(rank) lock is taken while a \(earlier.rank) lock is held")
      }
      held.places.append(self)
    }

    @usableFromInline func pop() { HeldLocks.ofThisThread.places.removeLast() }
  #endif
}

#if DEBUG
  /// The locks that one thread holds. Each is held for a scope, so they are released in reverse.
  private final class HeldLocks {
    private static let key: pthread_key_t = {
      var key = pthread_key_t()
      pthread_key_create(&key) {
        if let held = $0 { Unmanaged<HeldLocks>.fromOpaque(held).release() }
      }
      return key
    }()

    var places: [LockPlace] = []

    static var ofThisThread: HeldLocks {
      if let known = pthread_getspecific(key) {
        return Unmanaged.fromOpaque(known).takeUnretainedValue()
      }
      let new = HeldLocks()
      pthread_setspecific(key, Unmanaged.passRetained(new).toOpaque())
      return new
    }
  }
#endif
