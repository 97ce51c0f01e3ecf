import CofferCore
import CofferStorage

/// Keeps snapshots, commits and changes of keys apart.
///
/// SQLite commits attached files one by one, and syncs them meanwhile. Readers see none of that until it is
/// published, so they wait only for that moment. Whoever looks at the files themselves waits for the whole commit.
/// No connection is opened with a key that is being retired.
final class CommitLock: Sendable {
  /// The proof that what readers see, and the layout, stay as they are. A function that needs that takes it.
  struct Shared: ~Copyable { fileprivate init() {} }

  /// The proof that no snapshot is being taken, and no connection opened.
  struct Exclusive: ~Copyable { fileprivate init() {} }

  private let files: SharedMutex
  private let snapshots: SharedMutex

  init(of directory: VaultDirectory) {
    files = SharedMutex(.commit, of: directory.handle)
    snapshots = SharedMutex(.snapshot, of: directory.handle)
  }

  /// For a reader's snapshot. A commit may be under way.
  func snapshot<T>(_ body: (borrowing Shared) throws -> T) rethrows -> T {
    try snapshots.shared { try body(Shared()) }
  }

  /// Nil if it would have to wait.
  func snapshotIfFree<T>(_ body: (borrowing Shared) throws -> T?) rethrows -> T? {
    try snapshots.sharedIfFree { try body(Shared()) }
  }

  /// No commit is under way.
  func shared<T>(_ body: (borrowing Shared) throws -> T) rethrows -> T {
    try files.shared { try snapshot(body) }
  }

  /// For writing and syncing a commit. The layout stays as it is, and readers go on.
  func committing<T>(_ body: () throws -> T) rethrows -> T { try files.exclusive(body) }

  /// For changing what readers see. Inside `committing`, it is as good as `exclusive`.
  func publishing<T>(_ body: (borrowing Exclusive) throws -> T) rethrows -> T {
    try snapshots.exclusive { try body(Exclusive()) }
  }

  /// Nothing else has the lock in any way.
  func exclusive<T>(_ body: (borrowing Exclusive) throws -> T) rethrows -> T {
    try committing { try publishing(body) }
  }
}
