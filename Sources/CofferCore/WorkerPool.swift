import CCofferShims
import Glibc
import Synchronization

/// Threads for blocking work, so that none of it runs on Swift's cooperative pool.
///
/// Threads start on demand and end when idle. With a limit of one, jobs run in order.
package final class WorkerPool: Sendable {
  package typealias Job = @Sendable () -> Void

  private struct State {
    var jobs: Queue<Job> = Queue()
    var threads: Int = 0
    var idle: Int = 0
    var retirements: Int = 0
  }

  private static let stackSize: Int = 8 << 20

  private let limit: Int
  private let idleLifetime: Duration
  private let state: Monitor<State> = Monitor(State())

  package init(limit: Int = .max, idleLifetime: Duration = .seconds(2)) {
    self.limit = limit
    self.idleLifetime = idleLifetime
  }

  /// For a job that runs many others: wipes its stack if threads were retired since it last asked.
  /// `seen` starts at -1.
  package func wipeStackIfRetired(since seen: inout Int) {
    let retirements = state.read { $0.retirements }
    if retirements != seen, seen >= 0 { coffer_wipe_stack() }
    seen = retirements
  }

  package func submit(_ job: @escaping Job) {
    let needsThread = state.update(waking: .one) { state in
      state.jobs.append(job)
      guard state.jobs.count > state.idle, state.threads < limit else { return false }
      state.threads += 1
      return true
    }
    // With no thread to be had, being late for the caller's other work beats never running.
    if needsThread && !startThread() { work(waitingForJobs: false) }
  }

  package func run<T: Sendable>(_ job: @escaping @Sendable () throws -> T) async throws -> T {
    try await perform { Result(catching: job) }.get()
  }

  /// For long work that looks now and then whether its task was cancelled, by calling `check`.
  package func runCancellable<T: Sendable>(
    _ job: @escaping @Sendable (_ check: @escaping @Sendable () throws -> Void) throws -> T
  ) async throws -> T {
    let isCancelled = Atomic(false)
    return try await withTaskCancellationHandler {
      try await run {
        try job { if isCancelled.load(ordering: .relaxed) { throw CancellationError() } }
      }
    } onCancel: {
      isCancelled.store(true, ordering: .relaxed)
    }
  }

  package func perform<T: Sendable>(_ job: @escaping @Sendable () -> T) async -> T {
    let acting = Acting.current
    return await awaitCallback { finish in submit { finish(acting.run(job)) } }
  }

  /// Ends the idle threads, each of which first wipes its stack, and waits for that.
  package func retireIdleThreads() {
    state.update { $0.retirements += 1 }
    let deadline = Deadline(after: .milliseconds(100))
    // Waiting on the monitor could take the wake-up that was meant for a worker.
    while state.read({ $0.idle > 0 }), !deadline.hasPassed { pause(for: .microseconds(50)) }
  }

  /// Runs `job` on a thread of its own, which wipes its stack afterwards. False if there is none to be had.
  package static func detach(_ job: @escaping Job) -> Bool {
    let pool = WorkerPool(idleLifetime: .zero)
    pool.state.update {
      $0.jobs.append { wipingStack(job) }
      $0.threads = 1
    }
    return pool.startThread()
  }

  private func startThread() -> Bool {
    var attributes = pthread_attr_t()
    pthread_attr_init(&attributes)
    defer { pthread_attr_destroy(&attributes) }
    pthread_attr_setdetachstate(&attributes, Int32(PTHREAD_CREATE_DETACHED))
    pthread_attr_setstacksize(&attributes, Self.stackSize)
    let pool = Unmanaged.passRetained(self)
    var thread = pthread_t()
    let status = pthread_create(
      &thread, &attributes,
      { context in
        guard let context else { return nil }
        Unmanaged<WorkerPool>.fromOpaque(context).takeRetainedValue().work(waitingForJobs: true)
        return nil
      }, pool.toOpaque())
    if status != 0 { pool.release() }
    return status == 0
  }

  private func work(waitingForJobs: Bool) {
    var retirements = state.read { $0.retirements }
    while let job = nextJob(waiting: waitingForJobs, retirements: &retirements) { job() }
  }

  private func nextJob(waiting: Bool, retirements seen: inout Int) -> Job? {
    state.update(waking: .nobody) { $0.idle += 1 }
    let deadline = Deadline(after: waiting ? idleLifetime : .zero)
    let known = seen
    return state.update(
      when: { !$0.jobs.isEmpty || $0.retirements != known }, orAt: { _ in deadline },
      waking: .nobody,
      { state in
        if state.retirements != known || state.jobs.isEmpty { coffer_wipe_stack() }
        seen = state.retirements
        state.idle -= 1
        if state.jobs.isEmpty { state.threads -= 1 }
        return state.jobs.popFirst()
      })
  }
}

/// Runs `body`, then zeroes the stack that it used. For work that handles keys.
@inline(never)
package func wipingStack<T>(_ body: () throws -> T) rethrows -> T {
  defer { coffer_wipe_stack() }
  return try body()
}
