import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage

/// Commits transactions so that each is atomic across files, to a crash and to readers. It owns the intent
/// record, the commits that are not on disk yet, and one that has failed.
final class Committer: Sendable {
  private struct State {
    var group: GroupCommit = GroupCommit()
    /// Where the logs ended before a commit that failed and is not undone yet. Until it is, no snapshot
    /// is taken and no file is checkpointed.
    var failedCommit: IntentRecord.Marks?
    /// Once set, the files may be another process's.
    var isClosed: Bool = false
  }

  let checkpointer: Checkpointer

  private let directory: VaultDirectory
  private let intent: IntentRecord
  private let commitLock: CommitLock
  private let pool: ConnectionPool
  private let lease: Lease
  private let changes: ChangeFeed
  private let failures: FailureReporter
  private let settings: EngineSettings
  private let state: Monitor<State> = Monitor(State())
  /// Lets one thread at a time undo a failed commit.
  private let recovery: OrderedMutex

  /// Undoes the commit that a crash interrupted, if any. Needs the lease.
  init(
    _ directory: VaultDirectory, commitLock: CommitLock, pool: ConnectionPool, lease: Lease,
    changes: ChangeFeed,
    failures: FailureReporter, settings: EngineSettings
  ) throws {
    self.directory = directory
    recovery = OrderedMutex(.recovery, of: directory.handle)
    intent = try IntentRecord(recovering: directory)
    checkpointer = Checkpointer(directory, frames: settings.checkpointFrames)
    self.commitLock = commitLock
    self.pool = pool
    self.lease = lease
    self.changes = changes
    self.failures = failures
    self.settings = settings
  }

  // MARK: Committing

  /// With `catalog`, also signs and stores that, and makes it the vault's. If it returns a ticket, the
  /// commit counts only once that has been waited for.
  func commit(_ connection: VaultConnection, catalog: Catalog?) throws -> GroupCommit.Ticket? {
    try connection.translatingErrors { try ForeignKeyChecks(connection).endTransaction() }
    try connection.checkPages()
    var written = connection.compartments { $0 == .write }
    var marks = IntentRecord.Marks()
    var published: Publication?
    let ticket: GroupCommit.Ticket?
    do {
      if let fault = connection.faults[.main],
        connection.sqlite.transactionState(of: "main") == .write
      {
        throw fault
      }
      guard !written.isEmpty || catalog != nil else { return try commitNothing(connection) }
      // A commit to a file that has lost its name would be acknowledged, and never be seen again.
      try lease.requireInPlace()
      try connection.requireFilesInPlace(written)
      let isShared = connection.sharesSync && written.count == 1 && catalog == nil
      if !isShared || !state.read({ $0.group.admits(written[0]) }) { try syncCommits() }
      ticket = try commitLock.committing {
        try requireNoFailedCommit()
        let next = try catalog.map { try connection.store($0, signedUnder: pool.layout) }
        written = connection.compartments { $0 == .write }
        marks = try commit(connection, atomicallyTo: written)
        let publication = connection.publication(of: written)
        if isShared, let (compartment, mark) = marks.first {
          return addUnsynced(compartment, mark: mark, publication: publication)
        }
        commitLock.publishing { lock in
          publish([publication], lock)
          if let next { pool.replaceLayout(with: next, lock) }
        }
        published = publication
        return nil
      }
    } catch {
      connection.rollBack()
      throw error
    }
    published.map(changes.didCommit)
    checkpointLongLogs(after: marks, on: connection)
    return ticket
  }

  /// A write that changed nothing may still have read commits that are not on disk yet, or that have failed.
  private func commitNothing(_ connection: VaultConnection) throws -> GroupCommit.Ticket? {
    let seen = try commitLock.shared { _ in
      try requireNoFailedCommit()
      return lastUnsynced
    }
    try connection.sqlite.cached("COMMIT").run()
    return seen
  }

  /// Returns where each log ended before.
  private func commit(
    _ connection: VaultConnection, atomicallyTo written: [Compartment]
  ) throws -> IntentRecord.Marks {
    // One file needs no record. But if only its sync fails, the commit is in the log all the same.
    let needsRecord = written.count > 1
    let marks = try connection.marks(of: written)
    do {
      if needsRecord { try intent.record(marks) }
      try connection.sqlite.cached("COMMIT").run()
      for compartment in written where needsRecord && connection.sharesSync {
        try syncLog(of: compartment)
      }
      if needsRecord { try intent.clear() }
      return marks
    } catch {
      connection.isReusable = false
      commitLock.publishing { noteFailedCommit(after: marks, $0) }
      throw error
    }
  }

  /// Lets readers see commits that are on disk, in every file at once.
  private func publish(_ commits: [Publication], _ lock: borrowing CommitLock.Exclusive) {
    pool.endKeptSnapshots()
    pool.reserveSnapshotsForPartialReads(lock)
    // Commits that share a sync are all to one file, and its last has the others in it.
    for file in commits.last?.files ?? [] { file.publish() }
    for file in commits.flatMap(\.files) { file.abandon() }
  }

  private func checkpointLongLogs(after marks: IntentRecord.Marks, on connection: VaultConnection) {
    failures.attempt(
      .storageTrouble, orSay: "A log could not be moved into its file, and goes on growing."
    ) {
      try checkpointer.checkpointLongLogs(after: marks, on: connection.sqlite) {
        pool.running.values.contains(where: \.isReading)
      } isSettled: {
        settleCommits()
        return !hasFailedCommit
      }
    }
  }

  // MARK: Sharing a sync

  /// The newest commit that is not known to be on disk.
  var lastUnsynced: GroupCommit.Ticket? { state.read { $0.group.waiting.last } }

  /// How many commits wait for a sync, and how many syncs have begun.
  var syncCounts: (waiting: Int, syncs: Int) {
    state.read { ($0.group.waiting.count, $0.group.syncCount) }
  }

  /// Call while committing.
  func addUnsynced(_ compartment: Compartment, mark: LogMark, publication: Publication)
    -> GroupCommit.Ticket
  {
    state.update { $0.group.add(compartment, mark: mark, publication: publication) }
  }

  /// Returns once `ticket` is on disk and published. If nobody is syncing, this thread does, for all that wait.
  /// If that fails they all fail. Either takes the commit lock, so the caller must not have it.
  func waitUntilSynced(_ ticket: GroupCommit.Ticket?) throws {
    guard let ticket else { return }
    if let count = state.update(
      when: { $0.group.isTurn(of: ticket) }, { $0.group.beginSync(for: ticket) })
    {
      sync(ticket.compartment, covering: count)
    }
    try state.read { $0.group.outcome(of: ticket) }?.get()
  }

  /// Returns once every commit so far is on disk.
  func syncCommits() throws { try waitUntilSynced(lastUnsynced) }

  /// Returns once every commit so far is on disk or has failed. Its own writer is told of a failure.
  func settleCommits() { try? syncCommits() }

  private func sync(_ compartment: Compartment, covering count: Int) {
    do {
      try syncLog(of: compartment)
      let commits = state.read { $0.group.waiting.prefix(count).map(\.publication) }
      commitLock.publishing { publish(commits, $0) }
      for commit in commits { changes.didCommit(commit) }
      state.update { $0.group.endSync(.success(()), covering: count) }
    } catch {
      commitLock.exclusive { lock in
        // Later commits are behind these in the log, and one that failed meanwhile is too.
        noteFailedCommit(
          after: state.read(\.group.waiting.first).map { [compartment: $0.mark] } ?? [:], lock)
        for file in state.read(\.group.waiting).flatMap(\.publication.files) { file.abandon() }
        state.update { $0.group.endSync(.failure(error), covering: .max) }
      }
    }
  }

  private func syncLog(of compartment: Compartment) throws {
    try directory.log(compartment).open(.update).syncData()
  }

  // MARK: Commits that fail

  var hasFailedCommit: Bool { state.read { $0.failedCommit != nil } }

  /// Whether a log may be moved into its file: nothing in it is to be undone, and it is still this process's.
  var mayCheckpoint: Bool { state.read { $0.failedCommit == nil && !$0.isClosed } }

  func requireNoFailedCommit() throws {
    guard hasFailedCommit else { return }
    throw CofferError(
      .io, "An earlier commit, which this transaction has seen, could not be synced.",
      hint: "Run it again.")
  }

  /// Everything after `marks` is to be undone. A read must not go on from a snapshot that was kept, since
  /// undoing waits until no connection is in use.
  func noteFailedCommit(after marks: IntentRecord.Marks, _ lock: borrowing CommitLock.Exclusive) {
    pool.endKeptSnapshots()
    // Once the writer has closed, a new connection could make its index from the log, and see the commit.
    pool.reserveSnapshotsForPartialReads(lock)
    state.update {
      $0.failedCommit = marks.merging($0.failedCommit ?? [:]) { earlier, _ in earlier }
    }
  }

  /// Runs `body` with the commit lock shared, at a moment when no failed commit is left in the files. For a
  /// reader's snapshot, that may be `besideCommit`.
  func whenNoCommitHasFailed<T>(
    besideCommit: Bool = false, _ body: (borrowing CommitLock.Shared) throws -> T
  ) throws -> T {
    func attempt(_ lock: borrowing CommitLock.Shared) throws -> T? {
      hasFailedCommit ? nil : try body(lock)
    }
    while true {
      let result = try besideCommit ? commitLock.snapshot(attempt) : commitLock.shared(attempt)
      if let result { return result }
      try undoFailedCommit()
    }
  }

  /// Cutting a log back needs every connection closed. Reads that are under way have snapshots
  /// from before the commit, and may finish first. If undoing fails, the next transaction tries again.
  func undoFailedCommit() throws {
    guard hasFailedCommit else { return }
    // The commits before the one that failed are settled first, one way or the other.
    settleCommits()
    try recovery.withLock {
      guard !state.read(\.isClosed) else { throw CofferError.vaultClosed }
      guard let marks = state.read(\.failedCommit) else { return }
      let deadline = Deadline(after: settings.gracePeriod)
      pool.wait(until: { $0.live.isEmpty }, deadline: { deadline })
      let reason = CofferError(
        .io, "This read was ended so that a failed commit could be undone.", hint: "Run it again.")
      Demand.end(reason).make(of: pool.running.live)
      try commitLock.exclusive { _ in
        pool.closeIdle()
        try intent.undo(marks)
        state.update { $0.failedCommit = nil }
      }
    }
  }

  /// Undoes the commit that another process left half done. No connection is open.
  func recoverInterruptedCommit() throws { try intent.recover() }

  /// Returns once no log is being cut back, and none will be.
  func close() { recovery.withLock { state.update { $0.isClosed = true } } }
}
