/// Owns the connections to a vault's files, and hands them to transactions.
///
/// Connections are opened, and snapshots taken, with the gate shared. Commits and changes of
/// layout have it to themselves. Locks are taken in the order: transaction, gate, state.
final class Store: @unchecked Sendable {
  struct Running {
    let transaction: Transaction
    /// The layout and role of its newest connection, once it has one.
    var layout: Layout?
    var role: VaultConnection.Role?
    /// For a narrow read that a commit has overtaken: a wide connection on the same snapshot.
    var standby: Result<VaultConnection, any Error>?
  }

  struct State {
    var layout: Layout
    var idle: [VaultConnection] = []
    var running: [ObjectIdentifier: Running] = [:]
    /// Hashes of the SQL that has turned out to need a wide reader.
    var wideStatements: Set<Int> = []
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

  let settings: Vault.Configuration
  let gate: Gate = Gate()
  let state: Monitor<State>
  let lease: Lease
  let intent: IntentRecord
  let audit: AuditLog
  let changes: ChangeFeed = ChangeFeed()
  let recovery: Exclusion = Exclusion()
  let syncs: SharedSync = SharedSync()

  init(
    _ layout: Layout, lease: Lease, intent: IntentRecord, audit: AuditLog,
    settings: Vault.Configuration
  ) {
    (self.lease, self.audit) = (lease, audit)
    state = Monitor(State(layout: layout))
    self.intent = intent
    self.settings = settings
  }

  var layout: Layout { state.read(\.layout) }

  func add(_ transaction: Transaction) {
    state.update { $0.running[ObjectIdentifier(transaction)] = Running(transaction: transaction) }
  }

  /// A connection on which `transaction` has begun.
  func checkOut(for transaction: Transaction, firstStatement sql: String?) throws -> VaultConnection
  {
    let (connection, seen) = try whenSound {
      let (layout, isKnownWide) = state.read { state in
        (state.layout, sql.map { state.wideStatements.contains($0.hashValue) } ?? true)
      }
      let connection =
        switch transaction.kind {
        case .read:
          try begin(
            isKnownWide || !layout.hasClosingFiles ? .wideReader : .narrowReader, for: transaction)
        case .write: try begin(.writer, for: transaction)
        case .schemaChange(let compartments): try beginSchemaChange(using: compartments)
        }
      return (assign(connection, to: transaction), syncs.last)
    }
    // No read shows what a power cut could still take back. A write's own commit comes after it.
    do {
      if transaction.kind != .write { try syncs.wait(for: seen, in: self) }
    } catch {
      connection.close()
      throw error
    }
    return connection
  }

  /// A wide connection on the snapshot that a narrow read already has.
  func widen(_ transaction: Transaction, for sql: String?) throws -> VaultConnection {
    try gate.shared {
      let standby = state.update { state in
        if state.wideStatements.count > 4_096 { state.wideStatements = [] }
        if let sql { state.wideStatements.insert(sql.hashValue) }
        let id = ObjectIdentifier(transaction)
        let standby = state.running[id]?.standby
        if case .success = standby { state.running[id]?.standby = nil }
        return standby
      }
      return assign(try standby?.get() ?? begin(.wideReader, for: transaction), to: transaction)
    }
  }

  /// Closes what cannot be used again before the transaction is forgotten, so that whoever waits
  /// for it knows that its keys are gone.
  func remove(_ transaction: Transaction, returning connections: [VaultConnection]) {
    let id = ObjectIdentifier(transaction)
    var returning = connections
    repeat {
      let spent = state.update { state in
        let (kept, spent) = returning.split { $0.isReusable && $0.layout === state.layout }
        state.idle += kept
        returning = (try? state.running[id]?.standby?.get()).map { [$0] } ?? []
        state.running[id]?.standby = nil
        state.running[id]?.role = spent.isEmpty && returning.isEmpty ? nil : .wideReader
        if spent.isEmpty && returning.isEmpty { state.running[id] = nil }
        return spent
      }
      if spent.isEmpty && returning.isEmpty { return }
      for connection in spent { connection.close() }
      for standby in returning { standby.rollBack() }
    } while true
  }

  /// Begins on an idle connection, the warmest first, or on a new one. The gate is held.
  func begin(_ role: VaultConnection.Role, for transaction: Transaction) throws -> VaultConnection {
    let (layout, isHeld, idle) = state.update { state in
      let isHeld = transaction.isHeld && (role == .narrowReader || !state.layout.heldKeys.isEmpty)
      let index = state.idle.lastIndex {
        $0.role == role && $0.isHeld == isHeld && $0.layout === state.layout
      }
      return (state.layout, isHeld, index.map { state.idle.remove(at: $0) })
    }
    let connection =
      try idle ?? VaultConnection(layout, role: role, isHeld: isHeld, settings: settings)
    return try begin(
      on: connection,
      sharingSync: role == .writer && (transaction.turnstile.hasQueue || syncs.last != nil))
  }

  private func begin(on connection: VaultConnection, sharingSync: Bool = false) throws
    -> VaultConnection
  {
    do {
      try connection.setSharesSync(sharingSync)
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
      try file.create()
      state.update { _ = $0.newFiles.insert(compartment) }
    }

    let connection = try VaultConnection(
      layout, role: .schemaEditor, settings: settings, adding: compartments)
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
    for compartment in made.subtracting(listed) {
      try? FileSystem.remove(layout.directory.database(compartment))
      try? FileSystem.remove(layout.directory.log(compartment))
    }
  }

  private func assign(_ connection: VaultConnection, to transaction: Transaction) -> VaultConnection
  {
    state.update {
      $0.running[ObjectIdentifier(transaction)]?.layout = connection.layout
      $0.running[ObjectIdentifier(transaction)]?.role = connection.role
    }
    return connection
  }

  func closeIdle(where isUnwanted: (VaultConnection) -> Bool = { _ in true }) {
    let unwanted = state.update { state in
      let (unwanted, kept) = state.idle.split(by: isUnwanted)
      state.idle = kept
      return unwanted
    }
    for connection in unwanted { connection.close() }
  }
}

extension Array {
  fileprivate func split(by matches: (Element) -> Bool) -> (matching: [Element], others: [Element])
  {
    (filter(matches), filter { !matches($0) })
  }
}
