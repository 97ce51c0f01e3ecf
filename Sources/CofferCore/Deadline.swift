import Glibc

/// A moment on a clock that is never set, and that runs on while the machine sleeps.
@usableFromInline package struct Deadline: Sendable, Comparable {
  private let sinceBoot: Duration

  /// Negative waits count as none, and absurd ones as a year, so that no arithmetic overflows.
  package init(after wait: Duration) {
    var now = timespec()
    clock_gettime(CLOCK_BOOTTIME, &now)
    sinceBoot = now.duration + min(max(wait, .zero), .seconds(365 * 86_400))
  }

  package var hasPassed: Bool { self <= Deadline(after: .zero) }

  @usableFromInline package static func < (lhs: Self, rhs: Self) -> Bool {
    lhs.sinceBoot < rhs.sinceBoot
  }

  /// When to look again, on the monotonic clock. That one stops during sleep, so it is never far off.
  var time: timespec {
    var now = timespec()
    clock_gettime(CLOCK_MONOTONIC, &now)
    return timespec(
      duration: now.duration
        + min(max(sinceBoot - Deadline(after: .zero).sinceBoot, .zero), .seconds(1)))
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
