import CofferCore
import FoundationEssentials
import Synchronization

/// Runs brief jobs one after another on one worker, and calls in more only if they prove slow.
///
/// Waking a thread costs more than a point read does, and each read that runs beside another needs
/// a cache of its own. So there are no more runners than cores, unless their jobs are long.
final class JobBatcher: Sendable {
  /// Does the work, and returns what tells its caller.
  typealias Job = @Sendable () -> Reply
  typealias Reply = @Sendable () -> Void

  private struct State {
    var jobs: Queue<Job> = Queue()
    /// They go out a few at a time, since each lot has a thread to wake.
    var replies: [Reply] = []
    var runners: Int = 0
    var started: Int = 0
    var isWatched: Bool = false

    mutating func takeReplies() -> [Reply] {
      defer { replies = [] }
      return replies
    }
  }

  /// How long a job may wait behind others before another worker is called.
  private static let patience: Duration = .microseconds(250)
  /// A runner that starts this many jobs in that time needs no help.
  private static let briskPace: Int = 3
  /// With a runner on each core, more are called only once no job has started for this many times `patience`.
  private static let stalledRounds: Int = 8
  /// How long the last runner looks out for the next job before it goes to sleep.
  private static let lingering: Duration = .microseconds(30)

  private static let cores: Int = ProcessInfo.processInfo.activeProcessorCount

  private let workers: WorkerPool
  private let state: Monitor<State> = Monitor(State())
  private let submitted: Atomic<Int> = Atomic(0)

  init(_ workers: WorkerPool) { self.workers = workers }

  func submit(_ job: @escaping Job) {
    let (needsRunner, needsWatcher) = state.update { state in
      state.jobs.append(job)
      guard state.runners > 0 else {
        state.runners = 1
        return (true, false)
      }
      defer { state.isWatched = true }
      return (false, !state.isWatched)
    }
    submitted.add(1, ordering: .relaxed)
    if needsRunner { workers.submit(run) }
    if needsWatcher { workers.submit(watch) }
  }

  @Sendable private func run() {
    var reply: Reply?
    var mayLinger = true
    var retirements = -1
    var becomesLong: Deadline?
    while true {
      workers.wipeStackIfRetired(since: &retirements)
      let seen = submitted.load(ordering: .relaxed)
      let (job, replies, goesOn): (Job?, [Reply], Bool) = state.update { state in
        if let reply = reply.take() { state.replies.append(reply) }
        let replies =
          state.replies.count >= state.jobs.count || !state.isWatched ? state.takeReplies() : []
        let isSurplus = state.runners > Self.cores
        if !isSurplus || becomesLong?.hasPassed != false, let job = state.jobs.popFirst() {
          becomesLong = isSurplus ? Deadline(after: Self.patience * Self.stalledRounds) : nil
          state.started += 1
          return (job, replies, true)
        }
        if mayLinger && state.runners == 1 { return (nil, replies, true) }
        state.runners -= 1
        return (nil, replies, false)
      }
      for reply in replies { reply() }
      guard goesOn else { return }
      if let job { reply = job() } else { linger(whileSubmitted: seen) }
      mayLinger = job != nil
    }
  }

  private func linger(whileSubmitted seen: Int) {
    let deadline = Deadline(after: Self.lingering)
    while submitted.load(ordering: .relaxed) == seen, !deadline.hasPassed { yieldProcessor() }
  }

  @Sendable private func watch() {
    var before = state.read(\.started)
    var idleRounds = 0
    while true {
      pause(for: Self.patience)
      let (helpers, replies): (Int?, [Reply]) = state.update { state in
        defer { before = state.started }
        state.isWatched = !state.jobs.isEmpty || state.started != before
        idleRounds = state.started == before ? idleRounds + 1 : 0
        let isSlow = state.started - before < Self.briskPace * state.runners
        let room =
          idleRounds >= Self.stalledRounds ? .max : isSlow ? max(0, Self.cores - state.runners) : 0
        let helpers = min(room, state.jobs.count)
        state.runners += helpers
        return (state.isWatched ? helpers : nil, state.takeReplies())
      }
      for reply in replies { reply() }
      guard let helpers else { return }
      for _ in 0..<helpers { workers.submit(run) }
    }
  }
}
