import Coffer
import FoundationEssentials

/// A fixture's time, which runs as the real one does until a test moves it.
///
/// Retention, throttling and the audit log follow it. SQL's own `CURRENT_TIMESTAMP` does not.
public final class TestClock: Sendable {
  private let base: @Sendable () -> Date
  private let offset: Monitor<TimeInterval> = Monitor(0)

  init(following base: @escaping @Sendable () -> Date) { self.base = base }

  /// The time that the vault sees.
  public var now: Date { base() + offset.read { $0 } }

  /// Moves it on, or back.
  public func advance(by duration: Duration) { offset.update { $0 += duration / .seconds(1) } }

  /// Moves it on by whole days.
  public func advance(days: Int) { advance(by: .seconds(86_400) * days) }

  /// Moves it to `time`.
  public func set(to time: Date) { offset.update { $0 = time.timeIntervalSince(base()) } }
}
