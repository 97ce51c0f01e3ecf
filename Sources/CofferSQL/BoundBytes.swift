import Glibc

/// Room for the short texts and blobs that are bound to one statement. SQLite would allocate a copy of each.
struct BoundBytes: ~Copyable {
  private static let capacity: Int = 512

  /// Allocated for the first value.
  private var start: UnsafeMutableRawPointer?
  private var count: Int = 0

  deinit { start?.deallocate() }

  /// A copy that lasts until `wipe`. Nil if there is no room for it.
  mutating func keep(_ bytes: UnsafeRawBufferPointer) -> UnsafeRawPointer? {
    guard bytes.count <= Self.capacity - count, let source = bytes.baseAddress else { return nil }
    let start = start ?? .allocate(byteCount: Self.capacity, alignment: 1)
    self.start = start
    let copy = start + count
    copy.copyMemory(from: source, byteCount: bytes.count)
    count += bytes.count
    return UnsafeRawPointer(copy)
  }

  /// Call once nothing is bound any more.
  mutating func wipe() {
    guard let start, count > 0 else { return }
    explicit_bzero(start, count)
    count = 0
  }
}
