import Synchronization

/// One run of a `read` or `write` closure.
///
/// Each call that the closure makes holds `mutex`, and the closure's own code never does. So
/// another thread can always end the transaction, however stuck the closure is.
final class Transaction: @unchecked Sendable {
  enum Kind: Equatable {
    case read, write
    /// A write that may change the schema, and put tables in these compartments.
    case schemaChange(using: Set<Compartment>)
  }

  /// What another thread wants of this transaction.
  enum Demand {
    /// Let go of these compartments. Only a transaction that uses one of them ends.
    case release(Set<Compartment>)
    case end(CofferError)
  }

  /// How long a statement that is running at a demand may take to finish by itself.
  private static let patience: Duration = .milliseconds(100)

  let kind: Kind
  /// Whether it runs under a hold.
  let isHeld: Bool
  let turnstile: Turnstile
  private let store: Store
  private let mutex: Exclusion = Exclusion()
  private let cancelled: Atomic<Bool> = Atomic(false)
  private let hasDemands: Atomic<Bool> = Atomic(false)
  private let mustInterrupt: Atomic<Bool> = Atomic(false)
  private let demands: Monitor<[Demand]> = Monitor([])

  // The mutex guards these.
  /// A read that began narrow has a second, wide connection, on the same snapshot.
  private var connections: [VaultConnection] = []
  private var cursors: [Int: Execution] = [:]
  private var lastCursor: Int = 0
  /// Once set, what every call throws.
  private var ending: (any Error)?
  /// What a schema change wants stored and signed at commit.
  private var newCatalog: Catalog?
  private var hasCommitted: Bool = false
  private var touchedHighlySensitive: Bool = false
  private var use: Lease.Use?
  /// Set while the closure waits for a person.
  private var idleSince: ContinuousClock.Instant?

  init(_ kind: Kind, isHeld: Bool, store: Store, turnstile: Turnstile) {
    (self.kind, self.isHeld) = (kind, isHeld)
    self.store = store
    self.turnstile = turnstile
  }

  /// Call once admitted by the turnstile.
  func run<T>(_ body: (Transaction) throws -> T) throws -> T {
    defer {
      mutex.withLock { end(Self.hasEnded) }
      if kind != .read, store.state.read({ $0.failedCommit != nil }) {
        store.lease.ifHeld { try? store.undoFailedCommit() }
      }
    }
    // No other thread knows of this transaction yet.
    use = try store.lease.enter { isCancelled }
    store.add(self)
    if kind == .read { try enter {} } else { try withConnection { _ in } }
    let result = try body(self)
    let unsynced = try enter { () -> (SharedSync.Ticket, Lease.Use?)? in
      guard kind != .read, let connection = connections.first else { return nil }
      finishCursors()
      let ticket = try store.commit(connection, catalog: newCatalog)
      hasCommitted = true
      return ticket.map { ($0, use.take()) }
    }
    guard let (ticket, kept) = unsynced else { return result }
    defer { kept.map(store.lease.leave) }
    // The next writer goes ahead meanwhile.
    mutex.withLock { end(Self.hasEnded) }
    try store.syncs.wait(for: ticket, in: store)
    return result
  }

  private static let hasEnded: CofferError = CofferError(
    .misuse, "A handle or cursor was used after its transaction had ended.")

  // MARK: Calls from the closure

  /// Runs `body` on a connection that has what `sql` needs. `body` may be tried twice, so it must
  /// compile before it does anything else.
  func withConnection<T>(for sql: String? = nil, _ body: (VaultConnection) throws -> T) throws -> T
  {
    try enter {
      if connections.isEmpty { adopt(try store.checkOut(for: self, firstStatement: sql)) }
      do {
        return try body(connections[connections.count - 1])
      } catch let need as NeedsWideReader {
        do {
          adopt(try store.widen(self, for: sql))
        } catch let error as CofferError where error.code == .locked {
          throw need.ifLocked ?? error
        }
        return try body(connections[connections.count - 1])
      }
    }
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

  func next(fromCursor id: Int) throws -> Row? { try enter { try cursors[id]?.next() } }

  func closeCursor(_ id: Int) { mutex.withLock { cursors.removeValue(forKey: id)?.finish() } }

  var lastChange: (rowCount: Int, rowID: Int64) {
    mutex.withLock {
      connections.first.map { ($0.changedRowCount, $0.lastInsertedRowID) } ?? (0, 0)
    }
  }

  var tablesRead: Set<Name> {
    mutex.withLock { Set(connections.flatMap(\.statementsRun).flatMap(\.readTables)) }
  }
  var audit: AuditLog { store.audit }
  var settings: Vault.Configuration { store.settings }
  var usedHighlySensitiveData: Bool { mutex.withLock { touchedHighlySensitive } }

  /// Runs `body`, which waits for a person. If another process needs the vault meanwhile, the
  /// transaction is soon ended.
  func idling<T>(_ body: () -> T) -> T {
    mutex.withLock { idleSince = .now }
    defer { mutex.withLock { idleSince = nil } }
    return body()
  }

  func commit(with catalog: Catalog) throws { try enter { newCatalog = catalog } }

  private func enter<T>(_ body: () throws -> T) throws -> T {
    try mutex.withLock {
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
    if let ending { return ending }
    // A closure may catch the error and go on. That must not become a run of separate commits.
    let code = (error as? CofferError)?.code
    if let refusal = error as? CofferError, code == .refused { store.audit.count(refusal: refusal) }
    let isUnsound = (code == .io || code == .damaged) && connections.contains { !$0.isReusable }
    if isUnsound || connections.contains(where: { !$0.sqlite.isInTransaction }) { end(error) }
    return error
  }

  private func adopt(_ connection: VaultConnection) {
    connection.authorizer.isInterrupted = { [unowned(unsafe) self] in
      isCancelled || mustInterrupt.load(ordering: .relaxed)
    }
    connections.append(connection)
  }

  private func finishCursors() {
    for execution in cursors.values { execution.finish() }
    cursors = [:]
  }

  /// Rolls back whatever is not committed, and gives up the connections and the turn.
  private func end(_ reason: any Error) {
    guard ending == nil else { return }
    ending = reason
    finishCursors()
    for connection in connections {
      connection.authorizer.isInterrupted = { false }
      connection.rollBack()
      guard !connection.accesses.isEmpty else { continue }
      touchedHighlySensitive =
        touchedHighlySensitive || connection.accesses.keys.contains { $0.isHighlySensitive }
      store.audit.count(connection.accesses.filter { hasCommitted || $0.key.event != .write })
      connection.accesses = [:]
    }
    store.remove(self, returning: connections)
    connections = []
    if case .schemaChange = kind, use != nil || hasCommitted { store.removeUnusedFiles() }
    use.take().map(store.lease.leave)
    turnstile.leave()
  }

  // MARK: Calls from other threads

  var isCancelled: Bool { cancelled.load(ordering: .relaxed) }

  func cancel() { cancelled.store(true, ordering: .relaxed) }

  func hasIdled(for limit: Duration) -> Bool {
    var hasIdled = false
    mutex.ifFree { hasIdled = idleSince.map { $0 + limit < .now } ?? false }
    return hasIdled
  }

  /// Returns once every one of `transactions` has met the demand.
  static func demand(_ demand: Demand, of transactions: [Transaction]) {
    make(transactions.map { ($0, demand) })
  }

  static func make(_ demands: [(Transaction, Demand)]) {
    for (transaction, demand) in demands {
      transaction.demands.update {
        $0.append(demand)
        transaction.hasDemands.store(true, ordering: .releasing)
      }
    }
    let deadline = Deadline(after: patience)
    var unmet = demands.map(\.0)
    while true {
      unmet.removeAll { $0.press(interrupting: deadline.hasPassed) }
      if unmet.isEmpty { return }
      pause(for: .milliseconds(1))
    }
  }

  /// The closure meets demands at its next call. If it makes none, this thread does it.
  private func press(interrupting: Bool) -> Bool {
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
    demands.update {
      $0.removeFirst(pending.count)
      hasDemands.store(!$0.isEmpty, ordering: .releasing)
      mustInterrupt.store(false, ordering: .releasing)
    }
  }

  private func release(_ closing: Set<Compartment>, interrupted: Bool) {
    guard let connection = connections.last else { return }
    guard connection.role == .schemaEditor || connection.attached.contains(where: closing.contains)
    else { return }
    let used = connection.compartments { $0 != .none }.filter(closing.contains)
    if connection.role == .writer, used.isEmpty, !interrupted,
      (try? connection.detach(closing)) != nil
    {
      return
    }
    let table = connection.protectedTable
    var reason =
      table.flatMap { table in
        connection.schema.compartment(of: table).map { CofferError.locked(table: table, in: $0) }
      } ?? CofferError(.locked, "The vault locked.", compartment: used.last)
    reason.hint = "This transaction was rolled back. Run it again after the next unlock."
    end(reason)
  }
}
