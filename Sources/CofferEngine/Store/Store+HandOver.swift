import CofferCore
import CofferKeys
import CofferSchema
import CofferStorage

/// Putting the vault down for another process, and picking it up again.
extension Store {
  /// How long a transaction may wait for a person while another process waits for it.
  private static let longestIdleness: Duration = .seconds(5)

  /// Closes every file. No transaction is running. If this returns false, the lease must stay.
  package func suspend() -> Bool {
    committer.settleCommits()
    do {
      // Undone later, it would take the next holder's commits with it.
      try committer.undoFailedCommit()
    } catch {
      failures.report(error, as: .storageTrouble, "The vault cannot be handed to another process.")
      return false
    }
    let mayCheckpoint = committer.mayCheckpoint && (try? lease.requireInPlace()) != nil
    failures.attempt(.storageTrouble, orSay: "A log could not be moved into its file.") {
      try commitLock.exclusive { lock in
        try pool.closeIdle(lock) {
          guard mayCheckpoint else { return }
          try committer.checkpointer.emptyLongLogs(on: $0, isAwaited: lease.isWanted)
        }
      }
    }
    audit.suspend()
    return true
  }

  /// Takes in what other processes have done: a crash, a migration, a rotation. No connection is open.
  package func resume(with renewal: KeyRenewal) throws {
    try committer.recoverInterruptedCommit()
    try directory.tidyAfterOthers(open: Set(layout.keys.allFiles.keys))
    try commitLock.exclusive { try rereadCatalog(with: renewal, $0) }
    try audit.resume { try renewal.current($0, or: \.auditLogKey)?.key }
  }

  package func endIdleTransactions() {
    let idle = pool.running.connected.filter { $0.hasIdled(for: Self.longestIdleness) }
    let reason = CofferError(
      .busy, "The transaction stood idle while another process waited, so it was rolled back.",
      hint: "End it, and run it again in one go.")
    Demand.end(reason).make(of: idle)
  }

  private func rereadCatalog(with renewal: KeyRenewal, _ lock: borrowing CommitLock.Exclusive)
    throws
  {
    let old = layout
    guard case .success(let schema) = old.schema else { return }
    let (offer, verifyingKey) = try renewKeys(by: renewal)
    let renewed = old.with(offer.keys, verifyingKey: verifyingKey)
    let (stored, fault) = try MainFileFallback.catalog(of: renewed)
    if let fault, old.mainFault == nil { throw fault }
    let catalog = stored.catalog
    guard catalog.generation >= schema.catalog.generation else { throw CofferError.catalogIsOld }
    guard catalog.generation > schema.catalog.generation || offer.keys != offer.base else { return }
    accept(offer, with: renewed.with(catalog), lock)

    let lost = Set(offer.base.allFiles.keys).subtracting(offer.keys.allFiles.keys)
    guard !lost.isDisjoint(with: catalog.compartments) else { return }
    settings.onNotice(
      Notice(
        .compartmentUnusable,
        "The vault's keys were replaced while this process did not answer. Unlock it again."))
  }

  /// The successors of the keys in force, and the public key that checks the catalog under them.
  private func renewKeys(by renewal: KeyRenewal) throws -> (KeyOffer, verifyingKey: [UInt8]) {
    var provenances: [Compartment: KeyRenewal.Provenance] = [:]
    let offer = try custody.offer { purpose, key in
      guard case .file(let compartment) = purpose else {
        return try renewal.current(key, or: \.catalogSigningKey)?.key
      }
      let outcome = try renewal.current(key) { $0.key(for: compartment) }
      provenances[compartment] = outcome?.provenance
      return outcome?.key
    }
    guard offer.keys.files[.main] != offer.base.files[.main] else {
      return (offer, layout.verifyingKey)
    }
    // The catalog's key changes with the main file's. The device key could forge that succession, so the
    // best key that changed must vouch for it. Its own last step may be of a later rotation, which was
    // interrupted before the main file.
    let best = provenances.sorted { $0.key > $1.key }.first { $0.value.verifyingKey != nil }?.value
    return (offer, best?.vouchesFor.first { $0 == provenances[.main]?.verifyingKey } ?? [])
  }
}
