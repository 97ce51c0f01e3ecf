/// Opening and closing compartments while transactions run.
extension Store {
  /// Opens what `keySet` opens. Returns the faults of compartments that would not open; if the
  /// catalog itself cannot be trusted, throws and opens nothing.
  func open(with keySet: KeySet) throws -> [CofferError] {
    while true {
      if let faults = try install(prepareOpening(with: keySet)) { return faults }
    }
  }

  /// A layout that has been checked against the files, and is not the vault's yet.
  struct Opening {
    /// The layout whose keys and catalog it took over.
    fileprivate let base: Layout
    fileprivate let next: Layout
    fileprivate let faults: [CofferError]
  }

  /// The slow half of opening, during which reads go on.
  func prepareOpening(with keySet: KeySet) throws -> Opening {
    try whenSound {
      let base = layout
      let next = try Layout(loading: base, keySet: keySet)
      // A crash may have left deleted rows in a log.
      for compartment in try next.openCompartments()
      where base.allKeys[compartment] == nil && !isAttached(compartment) {
        flushLogOrReport(try next.file(compartment))
      }
      let connection = try VaultConnection(
        next, role: .fullReader, settings: settings, budget: budget)
      let faults = connection.faults.sorted { $0.key < $1.key }.map(\.value)
      // It is kept for the first read, and is not handed out until its layout is the vault's.
      state.update { $0.idle.append(connection) }
      return Opening(base: base, next: next, faults: faults)
    }
  }

  /// Returns the faults; nil if the layout has changed since. The opening may then have a key that
  /// the end of a hold is wiping, or the catalog from before a migration.
  func install(_ opening: Opening) -> [CofferError]? {
    commitLock.exclusive {
      guard layout === opening.base else { return nil }
      replaceLayout(with: opening.next)
      return opening.faults
    }
  }

  /// Whether a transaction from before an earlier closing may still have the file open.
  private func isAttached(_ compartment: Compartment) -> Bool {
    state.read {
      $0.running.values.contains {
        $0.layout?.key(of: compartment, held: $0.transaction.isHeld) != nil
      }
    }
  }

  /// Waits for the transactions that are running now, but not past the deadline, which may move.
  func drain(until deadline: () -> Deadline) {
    let running = state.read { $0.running.values.map(\.transaction) }
    state.wait(
      until: { state in running.allSatisfy { !state.running.contains($0) } },
      deadline: deadline)
  }

  /// Closes the compartments that a lock closes, and wipes their keys. Holds keep theirs.
  func lock() {
    let (old, next, demands) = commitLock.exclusive {
      let old = layout
      let isHolding = state.read { $0.holds > 0 }
      replaceLayout(with: old.locked(holding: isHolding))
      dropStandbys(because: Self.snapshotLost) { _ in true }
      let demands = state.read(\.running).values.compactMap {
        running -> (Transaction, Transaction.Demand)? in
        let closing = Compartment.all.filter {
          $0.closesOnLock(held: isHolding && running.transaction.isHeld)
        }
        guard running.role == .schemaEditor || closing.contains(where: running.hasAttached) else {
          return nil
        }
        return (running.transaction, .release(Set(closing)))
      }
      return (old, layout, demands)
    }
    Transaction.make(demands)
    wipeKeys(of: old, notIn: next)
  }

  /// Ends every transaction, wipes every key, and lets the lease go.
  func close(because reason: CofferError) {
    // Entries that were counted while another process had the lease.
    if reason == .vaultClosed { audit.flushBeforeClosing() }
    lease.refuseClaims(because: reason)
    let (old, next, affected) = commitLock.exclusive {
      let old = layout
      replaceLayout(with: old.closed(because: reason))
      dropStandbys(because: reason) { _ in true }
      return (old, layout, state.read(\.connected))
    }
    Transaction.demand(.end(reason), of: affected)
    wipeKeys(of: old, notIn: next)
    lease.ifHeld {
      settleCommits()
      failures.attempt(
        .storageTrouble,
        orSay: "A commit that failed could not be undone, and may be there at the next opening.",
        undoFailedCommit)
    }
    recovery.withLock { state.update { $0.isClosed = true } }
    audit.close()
    lease.end()
  }

  private func wipeKeys(of old: Layout, notIn next: Layout) {
    for (compartment, key) in old.allKeys where next.key(of: compartment, held: true) == nil {
      flushLog(of: compartment, in: old)
      wipe(key)
    }
    old.signingKey?.wipe()
    for key in state.update({ state in
      defer { state.retiredKeys = [] }
      return state.retiredKeys
    }) { wipe(key) }
  }

  /// Lends a key for work outside a transaction, which must stop as soon as `isRecalled` says so.
  func lending<T>(
    keyOf compartment: Compartment,
    _ body: (SecretBytes, _ isRecalled: @escaping () -> Bool) throws -> T
  ) throws -> T {
    let key = try state.update { state in
      let key = try state.layout.file(compartment).key
      state.loans[ObjectIdentifier(key), default: 0] += 1
      return key
    }
    defer {
      state.update {
        $0.loans[ObjectIdentifier(key)] = $0.loans[ObjectIdentifier(key)].flatMap {
          $0 > 1 ? $0 - 1 : nil
        }
      }
    }
    let isRecalled = { self.layout.keys[compartment] !== key }
    do {
      return try wipingStack { try body(key, isRecalled) }
    } catch {
      throw isRecalled() ? CofferError.locked(compartment) : error
    }
  }

  func wipe(_ key: SecretBytes) {
    state.update(when: { $0.loans[ObjectIdentifier(key)] == nil }, { _ in })
    key.wipe()
  }

  /// A log that is not flushed is encrypted and whole, and is read at the next opening.
  private func flushLog(of compartment: Compartment, in layout: Layout) {
    lease.ifHeld {
      settleCommits()
      guard state.read({ $0.failedCommit == nil && !$0.isClosed }) else { return }
      if let file = try? layout.file(compartment, held: true) { flushLogOrReport(file) }
    }
  }

  private func flushLogOrReport(_ file: CompartmentFile) {
    do {
      try file.flushLog()
    } catch let error as CofferError where error.compartment != nil {
      // The file itself is at fault, which every use of it says.
    } catch {
      failures.report(
        error, as: .storageTrouble,
        "The log of \(file.compartment.fileName) was not emptied, so it may keep deleted rows.")
    }
  }

  /// Keys that no new transaction gets, and the layout that had them.
  struct Withdrawal: Sendable {
    let layout: Layout
    let keys: Layout.Keys
  }

  /// The first half of closing some compartments by themselves. Nil if `choose` finds none.
  func withdraw(_ choose: (State) -> Layout.Keys) -> Withdrawal? {
    commitLock.exclusive {
      let (old, keys) = state.read { ($0.layout, choose($0)) }
      guard !keys.isEmpty else { return nil }
      replaceLayout(with: old.without(Set(keys.keys)))
      state.update { $0.retiredKeys += keys.values }
      return Withdrawal(layout: old, keys: keys)
    }
  }

  /// The second half: the transactions that still have those keys finish, or are made to let go.
  func finishClosing(_ withdrawal: Withdrawal, by deadline: () -> Deadline) {
    let keys = withdrawal.keys
    func hasKeys(_ running: Running) -> Bool {
      [running.layout, (try? running.standby?.get())?.layout].contains { layout in
        keys.contains { layout?.key(of: $0, held: running.transaction.isHeld) === $1 }
      }
    }
    state.wait(until: { !$0.running.values.contains(where: hasKeys) }, deadline: deadline)
    let stuck = commitLock.exclusive {
      dropStandbys(because: Self.snapshotLost, of: hasKeys)
      return state.read(\.running).values.filter {
        hasKeys($0) && keys.keys.contains(where: $0.hasAttached)
      }
    }
    Transaction.demand(.release(Set(keys.keys)), of: stuck.map(\.transaction))
    for (compartment, key) in keys {
      if layout.allKeys[compartment] == nil, !isAttached(compartment) {
        flushLog(of: compartment, in: withdrawal.layout)
      }
      wipe(key)
      state.update { $0.retiredKeys.removeAll { $0 === key } }
    }
  }

  private static let snapshotLost: CofferError = CofferError(
    .locked, "The vault locked during this read.", hint: "Run it again after the next unlock.")

  /// The commit lock is held exclusively.
  private func dropStandbys(because error: CofferError, of isAffected: (Running) -> Bool) {
    let standbys = state.update { state in
      let affected = state.running.values.filter { $0.role == .partialReader && isAffected($0) }
      for running in affected {
        state.running.update(running.transaction) { $0.standby = .failure(error) }
      }

      return affected.compactMap { try? $0.standby?.get() }
    }
    for standby in standbys { standby.close() }
  }

  /// The commit lock is held exclusively.
  func replaceLayout(with next: Layout) {
    state.update { $0.layout = next }
    closeIdle { $0.layout !== next || !$0.isReusable }
    changes.didChangeLayout()
  }
}

extension Store.Running {
  /// Whether its newest connection may have the compartment's file open.
  fileprivate func hasAttached(_ compartment: Compartment) -> Bool {
    guard let role, let layout, layout.key(of: compartment, held: transaction.isHeld) != nil else {
      return false
    }
    if role == .partialReader, compartment.closesOnLock(held: transaction.isHeld) { return false }
    return role == .schemaEditor
      || (try? layout.schema.get())?.catalog.compartments.contains(compartment) == true
  }
}
