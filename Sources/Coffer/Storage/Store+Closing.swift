/// Opening and closing compartments while transactions run.
extension Store {
  /// Opens what `keySet` opens. Returns the faults of compartments that would not open; if the
  /// catalog itself cannot be trusted, throws and opens nothing.
  func open(with keySet: KeySet) throws -> [CofferError] {
    let (next, faults) = try whenSound {
      let next = try Layout(loading: layout.directory, vaultID: layout.vaultID, keySet: keySet)
      let connection = try VaultConnection(next, role: .wideReader, cacheKibibytes: 64)
      defer { connection.close() }
      return (next, connection.faults.sorted { $0.key < $1.key }.map(\.value))
    }
    gate.exclusive { replaceLayout(with: next) }
    return faults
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
    let lost = CofferError(
      .locked, "The vault locked during this read.",
      hint: "Run it again after the next unlock.")
    close(to: { $0.locked() }, lostSnapshot: lost, demanding: .release(closing))
  }

  /// Ends every transaction, and wipes every key.
  func close() {
    close(
      to: { $0.closed(because: .vaultClosed) }, lostSnapshot: .vaultClosed,
      demanding: .end(.vaultClosed))
    try? undoFailedCommit()
  }

  private func close(
    to reduce: (Layout) -> Layout, lostSnapshot: CofferError, demanding demand: Transaction.Demand
  ) {
    let (old, next, affected) = gate.exclusive {
      let (old, next) = (layout, reduce(layout))
      replaceLayout(with: next)
      let (standbys, affected) = state.update { state in
        let standbys = state.running.values.compactMap { try? $0.standby?.get() }
        for (id, running) in state.running where running.role == .narrowReader {
          state.running[id]?.standby = .failure(lostSnapshot)
        }
        let affected = state.running.values.filter { running in
          guard case .release = demand else { return running.role != nil }
          return running.role != nil && running.role != .narrowReader
            && (running.role == .schemaEditor || running.layout?.hasClosingFiles == true)
        }
        return (standbys, affected.map(\.transaction))
      }
      for standby in standbys { standby.close() }
      return (old, next, affected)
    }
    Transaction.demand(demand, of: affected)

    for (compartment, key) in old.keys where next.keys[compartment] == nil {
      // A log that cannot be flushed is encrypted and whole, and is read at the next opening.
      if state.read({ $0.failedCommit == nil }) { try? old.file(compartment).flushLog() }
      key.wipe()
    }
    old.signingKey?.wipe()
  }

  /// The gate is held exclusively.
  func replaceLayout(with next: Layout) {
    state.update { $0.layout = next }
    closeIdle()
  }
}

extension Layout {
  /// Whether a lock would close one of the open files.
  var hasClosingFiles: Bool {
    guard case .success(let schema) = schema else { return false }
    return schema.catalog.compartments.contains { $0.protection.closesOnLock && keys[$0] != nil }
  }
}
