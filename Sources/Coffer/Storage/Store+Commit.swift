/// Commits that are atomic across files, to a crash and to readers.
extension Store {
  /// With `catalog`, also signs and stores that, and makes it the vault's. If it returns a ticket, the
  /// commit counts only once that has been waited for.
  func commit(_ connection: VaultConnection, catalog: Catalog?) throws -> GroupCommit.Ticket? {
    try connection.translatingErrors { try ForeignKeyChecks(connection).endTransaction() }
    try connection.checkPages()
    var written = connection.compartments { $0 == .write }
    let ticket: GroupCommit.Ticket?
    do {
      if let fault = connection.faults[.main],
        connection.sqlite.transactionState(of: "main") == .write
      {
        throw fault
      }
      guard !written.isEmpty || catalog != nil else {
        // It may have read commits that are not on disk yet, or that have failed.
        let seen = try commitLock.shared {
          try requireSound()
          return groupCommit.last
        }
        try connection.sqlite.cached("COMMIT").run()
        return seen
      }

      try requireFiles(of: written, on: connection)
      let isShared = connection.sharesSync && written.count == 1 && catalog == nil
      if !isShared || !groupCommit.admits(written[0]) { try syncCommits() }
      ticket = try commitLock.exclusive {
        try requireSound()
        let next = try catalog.map { try store($0, on: connection) }
        endKeptSnapshots()
        reserveSnapshotsForPartialReads()
        written = connection.compartments { $0 == .write }
        let marks = try commit(connection, atomicallyTo: written)
        if let next { replaceLayout(with: next) }
        return isShared ? marks.first.map { groupCommit.add($0.key, mark: $0.value) } : nil
      }
    } catch {
      connection.rollBack()
      throw error
    }
    changes.didCommit(connection.statementsRun, hasQueuedRows: connection.hasQueuedRows)
    failures.attempt(
      .storageTrouble, orSay: "A log could not be moved into its file, and goes on growing."
    ) {
      // What is checkpointed can no longer be cut back.
      try connection.checkpointLongLogs(of: written, over: settings.checkpointFrames) {
        settleCommits()
        return state.read { $0.failedCommit == nil }
      }
    }
    return ticket
  }

  /// A commit to a file that has lost its name would be acknowledged, and never be seen again.
  private func requireFiles(of written: [Compartment], on connection: VaultConnection) throws {
    try lease.requireInPlace()
    guard let lost = written.first(where: { connection.sqlite.hasLostFiles(of: $0.schemaName) })
    else { return }
    throw CofferError(
      .damaged, "The file \(lost.fileName), or its log, was removed or replaced while it was open.",
      hint: "What was stored can still be read: export it before you lock or close the vault.",
      compartment: lost)
  }

  func requireSound() throws {
    guard state.read({ $0.failedCommit != nil }) else { return }
    throw CofferError(
      .io, "An earlier commit, which this transaction has seen, could not be synced.",
      hint: "Run it again.")
  }

  /// Returns where each log ended before.
  private func commit(_ connection: VaultConnection, atomicallyTo written: [Compartment]) throws
    -> IntentRecord.Marks
  {
    // One file needs no record. But if only its sync fails, the commit is in the log all the same.
    let needsRecord = written.count > 1
    let marks = try connection.marks(of: written)
    do {
      if needsRecord { try intent.record(marks) }
      try connection.sqlite.cached("COMMIT").run()
      for compartment in written where needsRecord && connection.sharesSync {
        try layout.directory.log(compartment).open(.update).syncData()
      }
      if needsRecord { try intent.clear() }
      return marks
    } catch {
      connection.isReusable = false
      state.update { $0.failedCommit = marks }
      throw error
    }
  }

  /// The commit lock is held, so the signing key cannot be wiped meanwhile.
  private func store(_ catalog: Catalog, on connection: VaultConnection) throws -> Layout {
    let layout = layout
    guard let key = layout.signingKey, key === connection.layout.signingKey else {
      throw CofferError.schemaNeedsUnlock
    }
    var catalog = catalog
    try settings.features.rowQueue.publishKeys(&catalog, connection)
    let signed = try SignedCatalog(catalog, vaultID: layout.vaultID, signingKey: key)
    for compartment in catalog.compartments {
      try CompartmentFile.store(
        signed, generation: catalog.generation, on: connection.sqlite, in: compartment)
    }
    return layout.with(catalog)
  }

  /// A partial read may yet turn to a protected table, and must then see it as it was when the
  /// read began. This is the last moment at which that snapshot can be had.
  private func reserveSnapshotsForPartialReads() {
    let overtaken = state.read { state in
      state.running.values.filter { $0.role == .partialReader && $0.standby == nil }
    }
    for running in overtaken {
      let standby = Result { try begin(.fullReader, for: running.transaction) }
      let isWanted = state.update { state in
        guard state.running[running.transaction]?.role == .partialReader else { return false }
        state.running.update(running.transaction) { $0.standby = standby }
        return true
      }
      if !isWanted { (try? standby.get())?.close() }
    }
  }

  /// Runs `body` with the commit lock shared, at a moment when no failed commit is left in the files.
  func whenSound<T>(_ body: () throws -> T) throws -> T {
    while true {
      let result: T? = try commitLock.shared {
        state.read { $0.failedCommit == nil } ? try body() : nil
      }
      if let result { return result }
      try undoFailedCommit()
    }
  }

  /// Cutting a log back needs every connection closed. Reads that are under way have snapshots
  /// from before the commit, and may finish first. If undoing fails, the next use tries again.
  func undoFailedCommit() throws {
    guard state.read({ $0.failedCommit != nil }) else { return }
    // The commits before the one that failed are settled first, one way or the other.
    settleCommits()
    try recovery.withLock {
      guard !state.read(\.isClosed) else { throw CofferError.vaultClosed }
      guard let marks = state.read(\.failedCommit) else { return }
      let deadline = Deadline(after: settings.gracePeriod)
      let stuck = state.update(
        when: { $0.connected.isEmpty }, orAt: { _ in deadline }, { $0.connected })
      let reason = CofferError(
        .io, "This read was ended so that a failed commit could be undone.", hint: "Run it again.")
      Transaction.demand(.end(reason), of: stuck)
      try commitLock.exclusive {
        closeIdle()
        try intent.undo(marks)
        state.update { $0.failedCommit = nil }
      }
    }
  }
}

extension Store.State {
  var connected: [Transaction] { running.values.filter { $0.role != nil }.map(\.transaction) }
}
