import Synchronization

/// A value that is given once, and then read from any thread with no lock.
package final class SetOnce<Value: Sendable>: Sendable {
  private final class Box: Sendable {
    let value: Value

    init(_ value: Value) { self.value = value }
  }

  private let box: AtomicLazyReference<Box> = AtomicLazyReference()

  package init() {}

  package var value: Value? { box.load()?.value }

  /// Returns the value that stands, which is an earlier one if there is one.
  @discardableResult
  package func set(_ value: Value) -> Value { box.storeIfNil(Box(value)).value }
}
