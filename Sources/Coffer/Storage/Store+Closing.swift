/// Opening and closing compartments while transactions run.
extension Store {
  /// Opens what `keySet` opens. Returns the faults of compartments that would not open; if the
  /// catalog itself cannot be trusted, throws and opens nothing.
  func open(with keySet: KeySet) throws -> [CofferError] {
    let (next, faults) = try whenSound {
      let next = try Layout(loading: layout, keySet: keySet)
      // A crash may have left deleted rows in a log.
      for compartment in try next.openCompartments()
      where layout.keys[compartment] == nil && !isAttached(compartment) {
        try? next.file(compartment).flushLog()
      }
      let connection = try VaultConnection(next, role: .wideReader, settings: settings)
      defer { connection.close() }
      return (next, connection.faults.sorted { $0.key < $1.key }.map(\.value))
    }
    gate.exclusive { replaceLayout(with: next) }
    return faults
  }

  /// Whether a transaction from before an earlier closing may still have the file open.
  private func isAttached(_ compartment: Compartment) -> Bool {
    state.read { $0.running.values.contains { $0.layout?.keys[compartment] != nil } }
  }

  /// Waits for the transactions that are running now, but not past the deadline, which may move.
  func drain(until deadline: () -> Deadline) {
    let running = state.read { $0.running.values.map(\.transaction) }
    state.wait(
      until: { state in running.allSatisfy { state.running[ObjectIdentifier($0)] == nil } },
      deadline: deadline)
  }

  /// Closes the compartments that a lock closes, and wipes their keys.
  func lock() {
    let closing = Set(Compartment.all.filter(\.protection.closesOnLock))
    close(to: { $0.locked() }, lostSnapshot: Self.snapshotLost, demanding: .release(closing))
  }

  /// Ends every transaction, and wipes every key.
  func close() {
    close(
      to: { $0.closed(because: .vaultClosed) }, lostSnapshot: .vaultClosed,
      demanding: .end(.vaultClosed))
    try? undoFailedCommit()
    recovery.withLock { state.update { $0.isClosed = true } }
    audit.close()
  }

  private func close(
    to reduce: (Layout) -> Layout, lostSnapshot: CofferError, demanding demand: Transaction.Demand
  ) {
    let (old, next, affected) = gate.exclusive {
      let (old, next) = (layout, reduce(layout))
      replaceLayout(with: next)
      dropStandbys(because: lostSnapshot) { _ in true }
      let affected = state.read(\.running).values.filter { running in
        guard case .release = demand else { return running.role != nil }
        return running.role != nil && running.role != .narrowReader
          && (running.role == .schemaEditor || running.layout?.hasClosingFiles == true)
      }
      return (old, next, affected.map(\.transaction))
    }
    Transaction.demand(demand, of: affected)

    for (compartment, key) in old.keys where next.keys[compartment] == nil {
      // A log that cannot be flushed is encrypted and whole, and is read at the next opening.
      if state.read({ $0.failedCommit == nil }) { try? old.file(compartment).flushLog() }
      key.wipe()
    }
    old.signingKey?.wipe()
    for key in state.update({ state in
      defer { state.retiredKeys = [] }
      return state.retiredKeys
    }) { key.wipe() }
  }

  /// The first half of closing highly sensitive data by itself: no new transaction gets it.
  /// Returns the layout that had it, for `finishClosing`; nil if it was closed already.
  func withdrawHighlySensitive() -> Layout? {
    gate.exclusive {
      let old = layout
      let withdrawn = old.keys.filter { $0.key.classification == .highlySensitive }
      guard !withdrawn.isEmpty else { return nil }
      replaceLayout(with: old.without(Set(withdrawn.keys)))
      state.update { $0.retiredKeys += withdrawn.values }
      return old
    }
  }

  /// The second half: the transactions that still have those keys finish, or are made to let go.
  func finishClosing(highlySensitiveIn old: Layout, by deadline: () -> Deadline) {
    let keys = old.keys.filter { $0.key.classification == .highlySensitive }
    func hasKeys(_ layout: Layout?) -> Bool { keys.contains { layout?.keys[$0] === $1 } }
    func holders(_ state: State) -> [Running] { state.running.values.filter { hasKeys($0.layout) } }
    state.wait(until: { holders($0).isEmpty }, deadline: deadline)
    let stuck = gate.exclusive {
      dropStandbys(because: Self.snapshotLost) { hasKeys($0.layout) }
      return state.read(holders).map(\.transaction)
    }
    Transaction.demand(.release(Set(keys.keys)), of: stuck)
    let mayFlush = state.read { $0.failedCommit == nil && !$0.isClosed }
    for (compartment, key) in keys {
      if mayFlush, layout.keys[compartment] == nil, !isAttached(compartment) {
        try? old.file(compartment).flushLog()
      }
      key.wipe()
      state.update { $0.retiredKeys.removeAll { $0 === key } }
    }
  }

  private static let snapshotLost: CofferError = CofferError(
    .locked, "The vault locked during this read.", hint: "Run it again after the next unlock.")

  /// The gate is held exclusively.
  private func dropStandbys(because error: CofferError, of isAffected: (Running) -> Bool) {
    let standbys = state.update { state in
      let affected = state.running.filter { $1.role == .narrowReader && isAffected($1) }
      for id in affected.keys { state.running[id]?.standby = .failure(error) }
      return affected.values.compactMap { try? $0.standby?.get() }
    }
    for standby in standbys { standby.close() }
  }

  /// The gate is held exclusively.
  func replaceLayout(with next: Layout) {
    state.update { $0.layout = next }
    closeIdle()
    changes.didChangeLayout()
  }
}

extension Layout {
  /// Whether a lock would close one of the open files.
  var hasClosingFiles: Bool {
    guard case .success(let schema) = schema else { return false }
    return schema.catalog.compartments.contains { $0.protection.closesOnLock && keys[$0] != nil }
  }
}
