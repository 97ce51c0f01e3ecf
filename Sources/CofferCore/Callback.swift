import Synchronization

/// Suspends until `finish` is called, which must happen once, on any thread.
///
/// Use this and not a continuation. If one is resumed before its task has suspended, Swift's runtime
/// orders the two threads in a way that Thread Sanitizer cannot see. It then reports a race on
/// whatever the other thread wrote, also in the tests of a program that embeds Coffer.
package func awaitCallback<Value: Sendable>(
  _ start: (_ finish: @escaping @Sendable (Value) -> Void) -> Void
) async -> Value {
  let delivery = Delivery<Value>()
  await withCheckedContinuation { continuation in
    start {
      delivery.put($0)
      continuation.resume()
    }
  }
  return delivery.take()
}

/// Carries one value from one thread to another. `isFull` guards `value`.
private final class Delivery<Value: Sendable>: @unchecked Sendable {
  private let isFull: Atomic<Bool> = Atomic(false)
  @exclusivity(unchecked) private var value: Value?

  func put(_ new: Value) {
    value = new
    isFull.store(true, ordering: .releasing)
  }

  func take() -> Value {
    guard isFull.load(ordering: .acquiring), let taken = value.take() else {
      preconditionFailure("A task was resumed before its callback was called")
    }
    return taken
  }
}
