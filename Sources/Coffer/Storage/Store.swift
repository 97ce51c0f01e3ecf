/// Owns the connections to a vault's files, and hands them to transactions.
///
/// Connections are opened, and snapshots taken, with the commit lock shared. Commits and changes of
/// layout have it to themselves. Locks are taken in the order: transaction, commit lock, state.
final class Store: @unchecked Sendable {
  struct Running {
    let transaction: Transaction
    /// The layout and role of its newest connection, once it has one.
    var layout: Layout?
    var role: VaultConnection.Role?
    /// For a partial read that a commit has overtaken: a full connection on the same snapshot.
    var standby: Result<VaultConnection, any Error>?

    mutating func take(_ connection: VaultConnection) {
      layout = connection.layout
      role = connection.role
    }
  }

  struct State {
    var layout: Layout
    var idle: [VaultConnection] = []
    /// Moves on whenever the snapshots that reads have taken may no longer be kept.
    var epoch: Int = 0
    var running: RunningTransactions = RunningTransactions()
    var fullReaderStatements: FullReaderStatements = FullReaderStatements()
    /// A failed commit that is not undone yet. Until it is, no file is opened or checkpointed.
    var failedCommit: IntentRecord.Marks?
    /// Keys that no new connection gets, and that are not wiped yet.
    var retiredKeys: [SecretBytes] = []
    /// Once set, the files may be another process's.
    var isClosed: Bool = false
    /// How many holds have not ended.
    var holds: Int = 0
    /// How many pieces of work outside a transaction are using each key.
    var loans: [ObjectIdentifier: Int] = [:]
    /// What a rotation has handed over, until the lease comes back.
    var successions: [Succession] = []
    /// The files that were made for the change of schema that is running.
    var newFiles: Set<Compartment> = []
  }

  let settings: EngineSettings
  let commitLock: CommitLock = CommitLock()
  let state: Monitor<State>
  let lease: Lease
  let intent: IntentRecord
  let audit: AuditLog
  let changes: ChangeFeed = ChangeFeed()
  let recovery: PlainMutex = PlainMutex()
  let groupCommit: GroupCommit = GroupCommit()
  let mergeBarrier: MergeBarrier = MergeBarrier()
  let budget: PageBudget
  let failures: FailureReporter
  /// Guards the demands on each transaction.
  let demanding: PlainMutex = PlainMutex()

  init(
    _ layout: Layout, lease: Lease, intent: IntentRecord, audit: AuditLog,
    settings: EngineSettings
  ) {
    self.lease = lease
    self.audit = audit
    state = Monitor(State(layout: layout))
    self.intent = intent
    self.settings = settings
    failures = FailureReporter(settings.onNotice)
    budget = PageBudget(bytes: settings.cacheSize)
  }

  var layout: Layout { state.read { $0.layout } }

  func add(_ transaction: Transaction) {
    state.update { $0.running.add(Running(transaction: transaction)) }
  }

  /// A connection on which `transaction` has begun, and the newest commit that it sees and that may
  /// not be on disk.
  func checkOut(for transaction: Transaction, firstStatement sql: String?) throws -> (
    VaultConnection, GroupCommit.Ticket?
  ) {
    if transaction.kind.isRead, let kept = resumeSnapshot(for: transaction, firstStatement: sql) {
      return (kept, nil)
    }
    return try whenSound {
      let connection: VaultConnection
      switch transaction.kind {
      case .read:
        let (role, epoch) = state.update { ($0.readerRole(for: sql), $0.epoch) }
        connection = try begin(role, for: transaction, borrowingWriter: sql != nil)
        connection.snapshotEpoch = epoch
      case .write:
        endKeptSnapshots()
        connection = try begin(.writer, for: transaction)
      case .schemaChange(let compartments): connection = try beginSchemaChange(using: compartments)
      }
      return (assign(connection, to: transaction), groupCommit.last)
    }

  }

  /// An idle connection that still has a snapshot, which is then as good as a new one. It needs no
  /// commit lock: a commit ends such snapshots first, and then finds this read among those that are running.
  private func resumeSnapshot(for transaction: Transaction, firstStatement sql: String?)
    -> VaultConnection?
  {
    let connection = state.update { state -> VaultConnection? in
      guard
        let index = state.indexOfIdle(
          state.readerRole(for: sql), for: transaction, borrowingWriter: sql != nil),
        state.idle[index].snapshotEpoch == state.epoch, state.failedCommit == nil
      else { return nil }
      let connection = state.idle.remove(at: index)
      state.running.update(transaction) { $0.take(connection) }
      return connection
    }
    connection?.startAfresh()
    return connection
  }

  /// For a commit, which outdates them, and for a checkpoint or a restart of a log, which they would hold up.
  func endKeptSnapshots() {
    state.update { state in
      state.epoch += 1
      for connection in state.idle where connection.snapshotEpoch != nil { connection.rollBack() }
    }
  }

  /// A full connection on the snapshot that a partial read already has.
  func upgradeToFullReader(_ transaction: Transaction, for sql: String?) throws -> VaultConnection {
    try commitLock.shared {
      let standby = state.update { state in
        if let sql { state.fullReaderStatements.insert(sql) }

        let standby = state.running[transaction]?.standby
        if case .success = standby { state.running.update(transaction) { $0.standby = nil } }
        return standby
      }
      return assign(
        try standby?.get() ?? begin(.fullReader, for: transaction, borrowingWriter: sql != nil),
        to: transaction)
    }
  }

  /// Closes what cannot be used again before the transaction is forgotten, so that whoever waits
  /// for it knows that its keys are gone.
  func remove(_ transaction: Transaction, returning connection: VaultConnection?) {

    let leftOver = state.update { state -> [VaultConnection] in
      let spent = connection.flatMap { state.keep($0) ? nil : $0 }
      guard var running = state.running.remove(transaction) else {
        return spent.map { [$0] } ?? []
      }
      guard spent != nil || running.standby != nil else { return [] }
      let leftOver = [spent, try? running.standby.take()?.get()].compactMap { $0 }
      running.role = .fullReader
      if !leftOver.isEmpty { state.running.add(running) }
      return leftOver
    }
    guard !leftOver.isEmpty else { return }
    for connection in leftOver {
      connection.rollBack()
      putBack(connection)
    }
    state.update { $0.running.remove(transaction) }
  }

  func putBack(_ connection: VaultConnection) {
    if !state.update({ $0.keep(connection) }) { connection.close() }
  }

  /// Begins on an idle connection, the warmest first, or on a new one. The commit lock is held.
  func begin(
    _ role: VaultConnection.Role, for transaction: Transaction, borrowingWriter: Bool = false
  ) throws -> VaultConnection {
    let (layout, isHeld, idle) = state.update { state in
      let index = state.indexOfIdle(role, for: transaction, borrowingWriter: borrowingWriter)
      return (
        state.layout, state.isHeld(role, for: transaction), index.map { state.idle.remove(at: $0) }
      )
    }
    let connection =
      try idle
      ?? VaultConnection(layout, role: role, isHeld: isHeld, settings: settings, budget: budget)
    connection.rollBack()
    connection.role = role

    return try begin(
      on: connection,
      sharingSync: role == .writer && (transaction.queue.hasQueue || groupCommit.last != nil))
  }

  private func begin(on connection: VaultConnection, sharingSync: Bool = false) throws
    -> VaultConnection
  {
    do {
      if connection.role.writes { try connection.setSharesSync(sharingSync) }
      try connection.begin()
      return connection
    } catch {
      connection.close()
      throw error
    }
  }

  /// Files are made before the transaction begins: inside one, a new file cannot enter WAL mode.
  private func beginSchemaChange(using compartments: Set<Compartment>) throws -> VaultConnection {
    let layout = layout
    let listed = try layout.schema.get().catalog.compartments
    guard layout.signingKey != nil else { throw CofferError.schemaNeedsUnlock }
    // Every file gets a copy of the catalog, so each must be open.
    for compartment in listed { _ = try layout.file(compartment) }
    for compartment in compartments.subtracting(listed) {
      let file = try layout.file(compartment)
      guard try !file.exists() else { continue }
      try file.create { try settings.features.createTables(compartment, $0) }
      state.update { _ = $0.newFiles.insert(compartment) }
    }

    let connection = try VaultConnection(
      layout, role: .schemaEditor, settings: settings, budget: budget, adding: compartments)
    connection.isReusable = false
    if let fault = connection.faults.values.first {
      connection.close()
      throw fault
    }
    return try begin(on: connection)
  }

  /// Call when a change of schema has ended, in its turn. It may have failed, been a dry run, or
  /// not needed every file that was made for it.
  func removeUnusedFiles() {
    let (made, isSound, layout) = state.update { state in
      defer { state.newFiles = [] }
      return (state.newFiles, state.failedCommit == nil, state.layout)
    }
    guard isSound, let listed = try? layout.schema.get().catalog.compartments else { return }
    // A file that stays is empty, and the next change of schema that needs one takes it.
    for compartment in made.subtracting(listed) {
      try? layout.directory.database(compartment).remove()
      try? layout.directory.log(compartment).remove()
    }
  }

  private func assign(_ connection: VaultConnection, to transaction: Transaction) -> VaultConnection
  {
    state.update { $0.running.update(transaction) { $0.take(connection) } }
    return connection
  }

  func closeIdle(where isUnwanted: (VaultConnection) -> Bool = { _ in true }) {
    let unwanted = state.update { state in
      defer { state.idle.removeAll(where: isUnwanted) }
      return state.idle.filter(isUnwanted)
    }

    for connection in unwanted { connection.close() }
  }
}
