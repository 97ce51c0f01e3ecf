/// A hook or a lock source that is in effect until it is cancelled or the vault closes.
/// Dropping the subscription does not cancel it.
public final class Subscription: Sendable {
  private let onCancel: Monitor<(@Sendable () -> Void)?>

  /// `onCancel` runs at most once.
  public init(onCancel: @escaping @Sendable () -> Void) { self.onCancel = Monitor(onCancel) }

  /// Ends it.
  public func cancel() { onCancel.update { $0.take() }?() }
}
