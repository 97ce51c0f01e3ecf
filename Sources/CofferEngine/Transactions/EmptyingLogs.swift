import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage

extension Scheduler {
  /// Empties the logs of `compartments`, which still have the pages from before a deletion.
  ///
  /// It ends the reads that keep those pages alive, and waits for a backup that is running. Cancelling
  /// the caller does not stop it.
  package func emptyLogs(of compartments: Set<Compartment>, isUnderHold: Bool = false) async throws
  {
    guard !compartments.isEmpty else { return }
    let reason = CofferError(
      .busy, "This read was ended, since it kept erased data alive.", hint: "Run it again.")
    let deadline = store.settings.handOverTimeout.map(Deadline.init)
    try await Task {
      while try await !run(
        .write, countsAsActivity: false, isUnderHold: isUnderHold,
        { try $0.emptyLogs(of: compartments, endingReads: reason) })
      {
        guard deadline?.hasPassed != true else {
          throw CofferError(
            .busy,
            "The change is made, but what it deleted stays in a log until the backup that is running ends.",
            hint: "The next lock or unlock after that empties the log.")
        }
        try await Task.sleep(nanoseconds: 200_000_000)
      }
    }.value
  }
}

extension Transaction {
  /// Moves the logs of `compartments` into their files, and empties them. This is a write that has
  /// done nothing yet. A read from before keeps a log alive: it gets a grace period, and is then
  /// ended for `reason`, or with none makes this throw. Returns false if the files are pinned.
  package func emptyLogs(
    of compartments: Set<Compartment>, endingReads reason: CofferError?
  ) throws -> Bool {
    guard !Pin.isTaken(in: store.directory) else { return false }
    try store.directory.removeScratchFiles()
    try store.committer.syncCommits()
    let deadline = Deadline(after: store.settings.gracePeriod)
    // Reads that begin before the pages are copied use the log too, so it may take two rounds.
    for _ in 0..<4 {
      let isEmpty = try withConnection { connection in
        try store.committer.requireNoFailedCommit()
        store.pool.endKeptSnapshots()
        return try connection.attached.filter(compartments.contains)
          .map { try connection.sqlite.checkpoint($0.schemaName, truncating: true) }.allSatisfy {
            $0 == 0
          }
      }
      if isEmpty { return true }
      let reads = store.pool.running.connected.filter { $0 !== self }
      let limit = reason == nil ? deadline : Deadline(after: store.settings.gracePeriod)
      store.pool.waitForEnd(of: reads) { limit }
      if let reason { Demand.end(reason).make(of: reads) }
    }
    throw CofferError(
      .busy, "A long read keeps a write-ahead log in use.", hint: "Try again when it has ended.")
  }
}
