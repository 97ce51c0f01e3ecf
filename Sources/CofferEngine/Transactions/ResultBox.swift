/// A worker sets `value` before it resumes the task that takes it.
@usableFromInline package final class ResultBox<Value: Sendable>: @unchecked Sendable {
  @exclusivity(unchecked) @usableFromInline package var value: Value?

  @inlinable package init() {}
}

/// Takes what the closure of a transaction that has ended well has returned.
@inlinable package func result<T>(from value: inout T?) -> T {
  guard let result = value.take() else {
    preconditionFailure("A transaction ended well without running its closure")
  }
  return result
}
