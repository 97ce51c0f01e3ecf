import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage

/// Moves logs into their files and empties them, beside reads and writes. It blocks its thread.
///
/// It has the writer's turn only for a last, short step, and never while it waits. A log cannot be emptied while a
/// snapshot uses it, so it waits for the reads that are running. If others have begun by then, again and again,
/// it makes new reads wait until the running ones have ended.
struct LogEmptier {
  enum Purpose {
    /// Nobody waits for it, so reads are never held up for long.
    case background
    case caller
    /// Reads that outlast the grace period are ended.
    case erasure
  }

  /// A read that is waited for this long is reported.
  private static let longRead: Duration = .seconds(1)
  private static let longestPauseInBackground: Duration = .seconds(1)
  private static let fewFrames: Int = Checkpointer.framesPerTurn / 4
  private static let pollInterval: Duration = .milliseconds(20)

  private let compartments: Set<Compartment>
  private let purpose: Purpose
  private let isUnderHold: Bool
  private let scheduler: Scheduler
  private let check: () throws -> Void

  private var store: Store { scheduler.store }

  /// `check` is called now and then, and can end the work by throwing.
  init(
    _ compartments: Set<Compartment>, for purpose: Purpose, isUnderHold: Bool = false,
    scheduler: Scheduler, check: @escaping () throws -> Void = {}
  ) {
    self.compartments = compartments
    self.purpose = purpose
    self.isUnderHold = isUnderHold
    self.scheduler = scheduler
    self.check = check
  }

  /// Runs `body` in the turn in which the logs that are open have been emptied.
  func run<T>(then body: (Transaction) throws -> T) throws -> T {
    var longestPause = Self.longestPauseInBackground
    // With no write to those files, two rounds are enough: reads that begin once a log is copied do not use it.
    var roundsWithoutPause = purpose == .background ? 0 : 2
    var objection: Pin.Objection?
    defer { withExtendedLifetime(objection) {} }
    while true {
      try check()
      if let result = try empty(copyingAtMost: Checkpointer.framesPerTurn, then: body) {
        return result
      }
      objection = nil
      let readTime = try ContinuousClock().measure(waitForRunningReads)
      objection = try waitForPin()
      try copyBesideWriter()
      roundsWithoutPause -= 1
      guard roundsWithoutPause < 0 else { continue }
      if readTime < longestPause,
        let result = try emptyWhileReadsPause(for: readTime * 2 + .milliseconds(25), then: body)
      {
        return result
      }
      if purpose != .background { longestPause = min(longestPause * 2, .seconds(3_600)) }
    }
  }

  /// Between the turns of long work. Left to a commit, writing scattered pages would keep a writer waiting for the disk.
  func copyEarly() throws {
    let files = try copyBesideWriter().map(\.schemaName)
    guard !files.isEmpty else { return }
    // A log begins again only once the commits that came meanwhile are copied too.
    try scheduler.runBlocking(.write, isUnderHold: isUnderHold) { transaction in
      try store.committer.syncCommits()
      try transaction.withConnection { connection in
        try store.committer.requireNoFailedCommit()
        store.pool.endKeptSnapshots()
        for file in files where try connection.sqlite.logLength(of: file).uncopied <= Self.fewFrames
        {
          try store.committer.checkpointer.ifAllowed {
            try connection.sqlite.checkpoint(file, .passive)
          }
        }
      }
    }
  }

  private func emptyWhileReadsPause<T>(for patience: Duration, then body: (Transaction) throws -> T)
    throws -> T?
  {
    try scheduler.readers.pausing(atMost: patience + .milliseconds(100), timedOn: scheduler.workers)
    {
      let deadline = Deadline(after: patience)
      // A read that was admitted just before may take its snapshot only now.
      repeat {
        store.pool.wait(until: { reads(among: $0).isEmpty }, deadline: { deadline })
        guard reads(among: store.pool.running).isEmpty else { return nil }
        try copyBesideWriter()
        // What is left was written just now. A limit would let a fast writer outrun this for good.
        if let result = try empty(copyingAtMost: .max, then: body) { return result }
        pause(for: .milliseconds(1))
      } while !deadline.hasPassed
      return nil
    }
  }

  // MARK: Checkpoints

  /// One turn. Nil if a log is in use, is pinned, or has too much to copy.
  private func empty<T>(copyingAtMost limit: Int, then body: (Transaction) throws -> T) throws -> T?
  {
    try scheduler.runBlocking(.write, isUnderHold: isUnderHold) { transaction in
      try store.directory.removeScratchFiles()
      try store.committer.syncCommits()
      let isEmpty = try transaction.withConnection { connection in
        try store.committer.requireNoFailedCommit()
        let files = connection.attached.filter(compartments.contains).map(\.schemaName)
        guard
          try files.reduce(0, { try $0 + connection.sqlite.logLength(of: $1).uncopied }) <= limit
        else { return false }
        store.pool.endKeptSnapshots()
        return try store.committer.checkpointer.ifAllowed {
          try files.map {
            try connection.sqlite.checkpoint($0, .truncating)
          }.allSatisfy { $0 }
        } ?? false
      }
      do {
        return isEmpty ? try body(transaction) : nil
      } catch let error as CofferError where error == Pin.Holder.reads.refusal {
        // A read has pinned the files since the checkpoint began.
        return nil
      }
    }
  }

  /// Copies the logs as far as a new snapshot reaches. That has only commits that are on disk, and it keeps the
  /// logs from being restarted meanwhile. Returns the compartments that had enough to copy.
  @discardableResult
  private func copyBesideWriter() throws -> [Compartment] {
    var copied: [Compartment] = []
    do {
      try scheduler.runBlocking(.read, isUnderHold: isUnderHold, skippingQueue: true) {
        transaction in
        try transaction.withConnection { snapshot in
          store.pool.endKeptSnapshots()
          for compartment in snapshot.attached.filter(compartments.contains)
          where try snapshot.sqlite.logLength(of: compartment.schemaName).uncopied > Self.fewFrames
          {
            let connection = try snapshot.layout.withFile(compartment, held: isUnderHold) {
              try $0.open()
            }
            defer { wipingStack(connection.close) }
            try connection.run(CompartmentFile.probe("main"))
            try store.committer.checkpointer.ifAllowed {
              try connection.checkpoint("main", .passive)
              copied.append(compartment)
            }
          }
        }
      }
    } catch let error as CofferError where error.code == .locked || error == Self.endOfRead {
      // A lock or another erasure has ended this read. The next round sees what is left.
    }
    return copied
  }

  // MARK: Waiting

  static let endOfRead: CofferError = CofferError(
    .busy, "This read was ended, since it kept erased data alive.", hint: "Run it again.")

  private func reads(among running: RunningTransactions) -> [any TransactionHandle] {
    running.values.filter { compartments.contains(where: $0.isReading) }.map(\.transaction)
  }

  private func waitForRunningReads() throws {
    let reads = reads(among: store.pool.running)
    let endOfGrace = Deadline(after: store.settings.gracePeriod)
    let isLong = Deadline(after: Self.longRead)
    while reads.contains(where: store.pool.running.contains) {
      try check()
      if purpose == .erasure, endOfGrace.hasPassed {
        return Demand.end(Self.endOfRead).make(of: reads)
      }
      if isLong.hasPassed { reportLongRead() }
      let slice = Deadline(after: Self.pollInterval)
      store.pool.waitForEnd(of: reads) { slice }
    }
  }

  /// Returns what keeps new reads from pinning the files, if it had to wait for any.
  private func waitForPin() throws -> Pin.Objection? {
    let deadline = purpose == .background ? nil : store.settings.handOverTimeout.map(Deadline.init)
    let isLong = Deadline(after: Self.longRead)
    let start = ContinuousClock.now
    var objection: Pin.Objection?
    while let holder = Pin.holder(in: store.directory) {
      try check()
      _ = try store.layout.schema.get()
      if deadline?.hasPassed == true { throw holder.refusal }
      if isLong.hasPassed, holder == .reads { reportLongRead() }
      let mayObject = holder == .reads && Pin.Objection.isDue(waitingSince: start)
      objection = mayObject ? objection ?? (try? Pin.Objection(in: store.directory)) : nil
      pause(for: Self.pollInterval)
    }
    return objection
  }

  private func reportLongRead() {
    let logs =
      compartments.count == 1 ? compartments.first.map { "the log of \($0.fileName)" } : nil
    store.failures.report(
      .longRead,
      "A long read keeps \(logs ?? "the logs") from being emptied. "
        + (purpose == .background
          ? "It grows until that read ends." : "A deletion or a backup waits for it."))
  }
}
