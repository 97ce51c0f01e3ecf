import CCofferShims
import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage
import Synchronization

/// One run of a `read` or `write` closure.
///
/// Each call that the closure makes holds `mutex`, and the closure's own code never does. So
/// another thread can always end the transaction, however stuck the closure is.
///
/// `mutex` guards every variable of it but `unsynced` and those of its wait.
package final class Transaction: TransactionHandle, @unchecked Sendable {
  package enum Kind: Equatable {
    case read, write
    /// A read on a thread that must not wait, inside `withoutWaiting`. It throws `wouldWait` or `OutOfTime` instead.
    case briefRead
    /// A read that may be long. After `releaseLease`, it holds up no other process. It begins with cold caches.
    case pinnedRead
    /// A write on a connection that enforces nothing, for `Scrubber` and for a fixture's seed.
    case scrub
    /// A write that may change the schema, and put tables in these compartments.
    case schemaChange(using: Set<Compartment>)

    var isRead: Bool {
      switch self {
      case .read, .briefRead, .pinnedRead: true
      case .write, .scrub, .schemaChange: false
      }
    }
  }

  package struct OutOfTime: Error {}

  static let briefMicroseconds: Int = 500

  let kind: Kind
  /// Whether it runs under a hold.
  let isUnderHold: Bool
  let queue: TransactionQueue
  let store: Store
  /// For whom it was begun.
  let acting: Acting = .current
  private let tracer: Tracer?
  private let mergeWatch: MergeBarrier.Watch
  /// With nil, as long as the configuration says.
  private let leaseWait: Duration?
  private let mutex: OrderedMutex
  private let cancelled: Atomic<Bool> = Atomic(false)
  private let hasDemands: Atomic<Bool> = Atomic(false)
  private let mustInterrupt: Atomic<Bool> = Atomic(false)
  /// Made by the first demand, since most transactions get none.
  private let demandsIfAny: AtomicLazyReference<Monitor<[Demand]>> = AtomicLazyReference()
  /// A commit that is not known to be on disk. Only the thread that runs or acknowledges it has this.
  @exclusivity(unchecked) private var unsynced: (ticket: GroupCommit.Ticket, claim: Lease.Claim?)?

  /// When it began to wait, if it had to. Set before it is admitted.
  @exclusivity(unchecked) var waitingSince: ContinuousClock.Instant?
  /// How long it waited for its turn and for the lease, if at all. Ask after `run`.
  @exclusivity(unchecked) private(set) var wait: Duration?

  // The mutex guards these.

  @exclusivity(unchecked) private var connection: VaultConnection?
  /// A read that began partial keeps that connection, beside a full one on the same snapshot.
  @exclusivity(unchecked) private var partial: VaultConnection?

  @exclusivity(unchecked) private var cursors: [Int: Execution] = [:]
  @exclusivity(unchecked) private var lastCursor: Int = 0
  /// A new statement calls functions for the first time, and the dynamic linker then saves the registers,
  /// values and all, on the stack. If the closure gets stuck, no lock can wipe that. So its first run does.
  @exclusivity(unchecked) private var hasNewStatement: Bool = false
  /// Once set, what every call throws.
  @exclusivity(unchecked) private var ending: (any Error)?
  /// What a schema change wants stored and signed at commit.
  private var newCatalog: Catalog?
  /// What its commit has left for `Scheduler.remove(_:)`. Ask after `run`.
  @exclusivity(unchecked) private(set) var traces: Traces?
  /// The files that were made for a schema change.
  @exclusivity(unchecked) private var newFiles: Set<Compartment> = []
  @exclusivity(unchecked) private var hasCommitted: Bool = false
  @exclusivity(unchecked) private var touchedHighlySensitive: Bool = false
  @exclusivity(unchecked) private var claim: Lease.Claim?
  @exclusivity(unchecked) private var pin: ReadPin?

  @exclusivity(unchecked) private var timeLimit: Deadline?
  /// Set while the closure waits for a person.
  private var idleSince: ContinuousClock.Instant?

  init(
    _ kind: Kind, isUnderHold: Bool, store: Store, queue: TransactionQueue,
    leaseWait: Duration? = nil
  ) {
    self.leaseWait = leaseWait
    self.kind = kind
    self.isUnderHold = isUnderHold
    self.store = store
    mutex = OrderedMutex(.transaction, of: store.directory.handle)
    mergeWatch = MergeBarrier.Watch(store.mergeBarrier, isUnderHold: isUnderHold)
    self.queue = queue
    tracer = store.settings.onTrace.map(Tracer.init)
    if isBrief { timeLimit = Deadline(afterMicroseconds: Self.briefMicroseconds) }
  }

  /// Call once admitted by the queue, and then `awaitDurability`. A borrowed lease is one that the caller has claimed.
  func run(onBorrowedLease: Bool = false, _ body: (Transaction) throws -> Void) throws {
    defer {
      mutex.withLock { end(Self.hasEnded) }
      if !awaitsSync { undoCommitIfFailed() }
      tracer?.deliver()
    }
    if case .pinnedRead = kind { Pin.Objection.wait(in: store.directory) { isCancelled } }
    if !onBorrowedLease { try claimLease() }
    let repairFailure = kind == .write && store.canRepairTriggers ? store.repairTriggers() : nil
    store.pool.add(self)
    if isCancelled { throw CancellationError() }
    if !kind.isRead { try withConnection { $0.authorizer.triggerRepairFailure = repairFailure } }
    try body(self)
    try enter {
      try pin?.requireUnbroken()
      guard !kind.isRead, let connection else { return }
      finishCursors()
      let left = try connection.scrubWhatIsDue()
      let ticket = try store.committer.commit(connection, catalog: newCatalog)
      hasCommitted = true
      traces = left
      unsynced = ticket.map { ($0, claim.take()) }
    }
  }

  /// No other thread knows of this transaction yet.
  private func claimLease() throws {
    defer {
      wait = waitingSince?.duration(to: .now)
      if let wait { tracer?.note(wait: wait) }
    }
    claim = store.lease.claimAtOnce()
    guard claim == nil else { return }
    if isBrief { throw CofferError.wouldWait }
    waitingSince = waitingSince ?? .now
    claim = try store.lease.claim(within: leaseWait) { isCancelled }
  }

  var isBrief: Bool { if case .briefRead = kind { true } else { false } }

  var awaitsSync: Bool { unsynced != nil }

  /// The next writer goes ahead meanwhile.
  func awaitDurability() throws {
    guard let (ticket, claim) = unsynced.take() else { return }
    defer {
      undoCommitIfFailed()
      claim.map(store.lease.release)
    }
    try store.committer.waitUntilSynced(ticket)
  }

  private func undoCommitIfFailed() {
    guard !kind.isRead, store.committer.hasFailedCommit else { return }
    // If this fails, the next call tries again, and throws.
    store.lease.ifHeld { try? store.committer.undoFailedCommit() }
  }

  private static let hasEnded: any Error = CofferError(
    .misuse, "A handle or cursor was used after its transaction had ended.")

  // MARK: Calls from the closure

  /// Runs `body` on a connection that has what `sql` needs. `body` may be tried twice, so it must
  /// compile before it does anything else.
  package func withConnection<T>(for sql: String? = nil, _ body: (VaultConnection) throws -> T)
    throws -> T
  {
    try enter {
      let current = try connection ?? connect(for: sql)
      let compiled = current.sqlite.compileCount
      defer {
        hasNewStatement = partial === current || current.sqlite.compileCount != compiled
        if hasNewStatement { coffer_wipe_near_stack() }
      }
      do {
        return try body(current)
      } catch let need as NeedsFullReader {
        let full: VaultConnection
        do {
          full = try store.commitLock.snapshot {
            try store.pool.upgradeToFullReader(self, for: sql, $0)
          }
        } catch let error as CofferError where error.code == .locked {
          throw need.ifLocked ?? error
        }
        partial = current
        return try body(adopt(full))
      }
    }
  }

  /// Lends the audit log, which is this process's only while the transaction has not been ended. A refusal is counted.
  package func withAuditLog(_ body: (AuditLog) throws -> Void) throws {
    try enter { try body(store.audit) }
  }

  /// Takes the snapshot of a pinned read, and lets other processes have the vault. Nothing that needs the lease,
  /// such as an entry in the audit log, may follow. Any other transaction keeps the lease.
  package func releaseLease() throws {
    try withConnection { _ in if pin != nil { claim.take().map(store.lease.release) } }
  }

  func openCursor(for sql: String, _ start: (VaultConnection) throws -> Execution) throws -> (
    id: Int, columnNames: [String]
  ) {
    try withConnection(for: sql) { connection in
      let execution = try start(connection)
      lastCursor += 1
      cursors[lastCursor] = execution
      return (lastCursor, execution.columnNames)
    }
  }

  func next(fromCursor id: Int) throws -> Row? { try stepping { try cursors[id]?.next() } }

  func fill(_ batch: inout RowBatch, fromCursor id: Int) throws -> Bool {
    try stepping { try cursors[id]?.fill(&batch) ?? false }
  }

  private func stepping<T>(_ step: () throws -> T) throws -> T {
    try enter {
      defer { if exchange(&hasNewStatement, with: false) { coffer_wipe_near_stack() } }
      return try step()
    }
  }

  func closeCursor(_ id: Int) { mutex.withLock { cursors.removeValue(forKey: id)?.finish() } }

  var lastChange: (rowCount: Int, rowID: Int64) {
    mutex.withLock {
      connection.map { ($0.changedRowCount, $0.lastInsertedRowID) } ?? (0, 0)
    }
  }

  package var tablesRead: Set<Name> {
    mutex.withLock {
      Set(connections.flatMap { $0.statementsRun.flatMap(\.readTables) + $0.featureTables.read })
    }
  }
  package var settings: EngineSettings { store.settings }
  package var featureContext: (any Sendable)? { store.featureContext.value }
  /// Ask after `run`.
  var usedHighlySensitiveData: Bool { touchedHighlySensitive }

  private var connections: [VaultConnection] { [partial, connection].compactMap { $0 } }

  /// Runs `body`, which waits for a person. If another process needs the vault meanwhile, the
  /// transaction is soon ended.
  func idling<T>(_ body: () -> T) -> T {
    mutex.withLock { idleSince = .now }
    defer { mutex.withLock { idleSince = nil } }
    return body()
  }

  /// Runs `body`. A statement that is running after `limit` ends the transaction with `OutOfTime`.
  package func interrupting<T>(after limit: Duration?, _ body: () throws -> T) rethrows -> T {
    mutex.withLock { timeLimit = limit.map(Deadline.init) }
    defer { mutex.withLock { timeLimit = nil } }
    return try body()
  }

  package func commit(with catalog: Catalog) throws { try enter { newCatalog = catalog } }

  /// In the middle of a write, gives `compartment` a file, and has the commit sign a catalog that lists it and has `amend`'s changes.
  package func addToCatalog(_ compartment: Compartment, amend: (inout Catalog) -> Void = { _ in })
    throws
  {
    try withConnection { connection in
      try store.addFile(for: compartment, to: connection, of: self, noting: &newFiles)
      newCatalog = try connection.amendCatalog(amend)
    }
  }

  private func enter<T>(_ body: () throws -> T) throws -> T {
    defer { tracer?.deliver() }
    return try mutex.withLock {
      meetDemands()
      if isCancelled { end(CancellationError()) }
      if let ending { throw ending }
      do {
        return try body()
      } catch {
        throw settle(after: error)
      }
    }
  }

  /// Decides whether the transaction survives `error`, and returns the error to report.
  private func settle(after error: any Error) -> any Error {
    if mustInterrupt.load(ordering: .acquiring) { meetDemands(interrupted: true) }
    if isCancelled { end(CancellationError()) }
    if timeLimit?.hasPassed == true { end(OutOfTime()) }
    if let ending { return ending }
    // A closure may catch the error and go on. That must not become a run of separate commits.
    let code = (error as? CofferError)?.code
    if let refusal = error as? CofferError, code == .refused { store.audit.count(refusal: refusal) }
    let isUnsound = (code == .io || code == .damaged) && connections.contains { !$0.isReusable }
    if isUnsound || connections.contains(where: { !$0.sqlite.isInTransaction }) { end(error) }
    return error
  }

  private func connect(for sql: String?) throws -> VaultConnection {
    let (new, seen) = try checkOut(firstStatement: sql)
    _ = adopt(new)
    // Nothing shows what a power cut could still take back: no read, and no write by its error.
    guard kind != .write else {
      unsynced = seen.map { ($0, nil) }
      return new
    }
    do {
      try store.committer.waitUntilSynced(seen)
    } catch {
      new.isReusable = false
      end(error)
      throw error
    }
    return new
  }

  /// A connection on which the transaction has begun, and the newest commit that it sees and that may
  /// not be on disk.
  private func checkOut(firstStatement sql: String?) throws -> (
    VaultConnection, GroupCommit.Ticket?
  ) {
    let pool = store.pool
    // A pinned reader lacks the files that only a hold keeps open.
    if case .pinnedRead = kind, pin == nil, !isUnderHold { pin = ReadPin(store) }
    if kind.isRead, pin == nil {
      return (try store.checkOutReader(for: self, firstStatement: sql), nil)
    }
    return try store.committer.whenNoCommitHasFailed { lock in
      let connection: VaultConnection
      switch kind {
      case .read, .briefRead, .pinnedRead: connection = try pool.beginPinnedRead(for: self, lock)
      case .write:
        let isOneOfSeveral = queue.hasQueue || store.committer.lastUnsynced != nil
        connection = try pool.beginWrite(for: self, sharingSync: isOneOfSeveral, lock)
      case .scrub:
        connection = try pool.beginWrite(for: self, as: .scrubber, sharingSync: false, lock)
      case .schemaChange(let compartments):
        try store.createMissingFiles(of: compartments, noting: &newFiles, lock)
        connection = try pool.beginSchemaChange(for: self, adding: compartments, lock)
      }
      return (connection, store.committer.lastUnsynced)
    }
  }

  private func adopt(_ new: VaultConnection) -> VaultConnection {
    new.authorizer.transaction = self
    new.mergeWatch = mergeWatch
    new.tracer = tracer
    connection = new
    return new
  }

  private func finishCursors() {
    guard !cursors.isEmpty else { return }
    for execution in cursors.values { execution.finish() }
    cursors = [:]
  }

  /// Rolls back whatever is not committed, and gives up the connections and the turn.
  private func end(_ reason: any Error) {
    guard ending == nil else { return }
    ending = reason
    finishCursors()
    if let partial = partial.take() {
      finish(on: partial)
      store.pool.putBack(partial)
    }
    if let connection { finish(on: connection) }
    store.pool.remove(self, returning: connection.take())

    pin.take()?.release()
    if !newFiles.isEmpty { store.removeUnlistedFiles(among: newFiles) }
    claim.take().map(store.lease.release)
    queue.leave()
  }

  private func finish(on connection: VaultConnection) {
    connection.authorizer.transaction = nil
    if !connection.mayKeepSnapshot { connection.rollBack() }
    guard let accesses = connection.tally.take() else { return }
    touchedHighlySensitive =
      touchedHighlySensitive || accesses.keys.contains { $0.isHighlySensitive }
    store.audit.count(
      accesses.filter { $1 > 0 && (hasCommitted || $0.event != .write) }, by: acting)
  }

  // MARK: Calls from other threads

  var isCancelled: Bool { cancelled.load(ordering: .relaxed) }

  /// Asked from inside a call.
  var isInterrupted: Bool {
    isCancelled || mustInterrupt.load(ordering: .relaxed) || timeLimit?.hasPassed == true
  }

  func cancel() { cancelled.store(true, ordering: .relaxed) }

  func hasIdled(for limit: Duration) -> Bool {
    var hasIdled = false
    mutex.ifFree { hasIdled = idleSince.map { $0 + limit < .now } ?? false }
    return hasIdled
  }

  func post(_ demand: Demand) {
    demands.update {
      $0.append(demand)
      hasDemands.store(true, ordering: .releasing)
    }
  }

  private var demands: Monitor<[Demand]> {
    demandsIfAny.load() ?? demandsIfAny.storeIfNil(Monitor([]))
  }

  func tryToMeetDemands(interrupting: Bool) -> Bool {
    mutex.ifFree { meetDemands() }
    return demands.read { demands in
      if interrupting && !demands.isEmpty { mustInterrupt.store(true, ordering: .releasing) }
      return demands.isEmpty
    }
  }

  private func meetDemands(interrupted: Bool = false) {
    guard hasDemands.load(ordering: .acquiring) else { return }
    let pending = demands.read { $0 }
    for demand in pending {
      switch demand {
      case .end(let reason): end(reason)
      case .release(let closing): release(closing, interrupted: interrupted)
      }
    }
    demands.update { demands in
      demands.removeFirst(pending.count)
      hasDemands.store(!demands.isEmpty, ordering: .releasing)
      mustInterrupt.store(false, ordering: .releasing)
    }
  }

  private func release(_ closing: Set<Compartment>, interrupted: Bool) {
    guard let connection else { return }
    guard connection.role == .schemaEditor || connection.attached.contains(where: closing.contains)
    else { return }
    let used = connection.compartments { $0 != .none }.filter(closing.contains)
    if connection.role == .writer || connection.role == .scrubber, used.isEmpty, !interrupted,
      newCatalog == nil,
      (try? connection.detach(closing)) != nil
    {
      return
    }
    let table = connection.protectedTable
    var reason =
      table.flatMap { table in
        connection.schema.compartment(of: table).flatMap {
          closing.contains($0) ? CofferError.locked(table: table, in: $0) : nil
        }
      } ?? CofferError(.locked, "The vault locked.", compartment: used.last)
    reason.hint = "This transaction was rolled back. Run it again after the next unlock."
    end(reason)
  }
}
