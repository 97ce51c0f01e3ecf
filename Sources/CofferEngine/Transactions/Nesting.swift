import CCofferShims
import CofferCore

/// Refuses a transaction that begins inside another and would wait for it forever.
///
/// Vaults are told apart by their directories: two handles on one directory share one lease, which
/// the outer transaction keeps.
enum Nesting {
  /// One transaction that the thread is inside. It lives on the thread's stack.
  private struct Frame {
    let vault: Directory.Identity
    let writes: Bool
    let outer: UnsafePointer<Frame>?
  }

  /// A thread has the writer's turn of `outer`, and has or wants that of `inner`.
  private struct Wait: Equatable {
    let outer: Directory.Identity
    let inner: Directory.Identity
  }

  private static let waits: Monitor<[Wait]> = Monitor([])

  /// Notes that the thread is inside a transaction on `vault` while `body` runs.
  static func inside<T>(_ vault: Directory.Identity, writes: Bool, _ body: () throws -> T) rethrows
    -> T
  {
    let frame = Frame(vault: vault, writes: writes, outer: innermost)
    return try withUnsafePointer(to: frame) { pointer in
      coffer_set_thread_slot(UnsafeMutableRawPointer(mutating: pointer))
      defer { coffer_set_thread_slot(UnsafeMutableRawPointer(mutating: frame.outer)) }
      return try body()
    }
  }

  /// Runs `body`, which waits for a turn on `vault` and takes it, unless that turn can never come.
  static func entering<T>(_ vault: Directory.Identity, writes: Bool, _ body: () throws -> T) throws
    -> T
  {
    guard let innermost else { return try body() }
    let frames = Array(sequence(first: innermost.pointee) { $0.outer?.pointee })
    guard !frames.contains(where: { $0.vault == vault }) else {
      throw CofferError(
        .misuse, "A read or write cannot begin inside another on the same vault.",
        hint: "Use the handle that the outer one was given.")
    }
    let new = frames.filter { writes && $0.writes }.map { Wait(outer: $0.vault, inner: vault) }
    try waits.update { waits in
      guard !new.contains(where: { leads(from: vault, to: $0.outer, in: waits) }) else {
        throw CofferError(
          .misuse, "Two writes are nested in opposite orders, and each would wait for the other.",
          hint: "Nest the writes of several vaults in one order everywhere.")
      }
      waits += new
    }
    defer {
      waits.update { waits in
        for wait in new { _ = waits.firstIndex(of: wait).map { waits.remove(at: $0) } }
      }
    }
    return try body()
  }

  static var isInsideATransaction: Bool { innermost != nil }

  private static var innermost: UnsafePointer<Frame>? {
    UnsafeRawPointer(coffer_thread_slot())?.assumingMemoryBound(to: Frame.self)
  }

  /// `waits` has no circle, since the wait that would close one is refused.
  private static func leads(
    from start: Directory.Identity, to end: Directory.Identity, in waits: [Wait]
  ) -> Bool {
    start == end
      || waits.contains { $0.outer == start && leads(from: $0.inner, to: end, in: waits) }
  }
}
