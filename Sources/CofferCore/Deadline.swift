import Glibc

/// A moment on a clock that is never set, and that runs on while the machine sleeps.
@usableFromInline package struct Deadline: Sendable, Comparable {
  /// In nanoseconds.
  private let sinceBoot: Int

  /// Negative waits count as none, and absurd ones as a year, so that no arithmetic overflows.
  package init(after wait: Duration) {
    let (seconds, attoseconds) = max(wait, .zero).components
    sinceBoot =
      Self.now + Int(min(seconds, 365 * 86_400)) * 1_000_000_000 + Int(attoseconds / 1_000_000_000)
  }

  /// For short, fixed waits on a hot path: taking a `Duration` apart costs three times the clock.
  package init(afterMicroseconds wait: Int) { sinceBoot = Self.now + wait * 1_000 }

  package var hasPassed: Bool { sinceBoot <= Self.now }

  private static var now: Int {
    var now = timespec()
    clock_gettime(CLOCK_BOOTTIME, &now)
    return now.tv_sec * 1_000_000_000 + now.tv_nsec
  }

  @usableFromInline package static func < (lhs: Self, rhs: Self) -> Bool {
    lhs.sinceBoot < rhs.sinceBoot
  }

  /// When to look again, on the monotonic clock. That one stops during sleep, so it is never far off.
  var time: timespec {
    var now = timespec()
    clock_gettime(CLOCK_MONOTONIC, &now)
    return timespec(
      duration: now.duration
        + .nanoseconds(min(max(sinceBoot - Self.now, 0), 1_000_000_000)))
  }
}

/// Blocks the calling thread.
package func pause(for duration: Duration) {
  var time = timespec(duration: duration)
  nanosleep(&time, nil)
}

extension timespec {
  init(duration: Duration) {
    let (seconds, attoseconds) = duration.components
    self.init(tv_sec: Int(seconds), tv_nsec: Int(attoseconds / 1_000_000_000))
  }

  var duration: Duration { .seconds(tv_sec) + .nanoseconds(tv_nsec) }
}

/// Lets another thread have the core, if one is waiting for it.
package func yieldProcessor() { sched_yield() }
