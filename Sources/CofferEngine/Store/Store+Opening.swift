import CofferCore
import CofferKeys
import CofferStorage

/// Putting keys in force while transactions run.
extension Store {
  /// A layout that has been checked against the files, and is not the vault's yet.
  struct Opening {
    /// The layout whose keys and catalog it took over.
    fileprivate let base: Layout
    fileprivate let offer: KeyOffer
    fileprivate let next: Layout
    fileprivate let faults: [CofferError]
  }

  /// Opens what `keySet` opens. Returns the faults of compartments that would not open; if the
  /// catalog itself cannot be trusted, throws and opens nothing.
  package func open(with keySet: KeySet) throws -> [CofferError] {
    while true {
      if let faults = try install(prepareOpening(with: keySet)) { return faults }
    }
  }

  /// The slow half of opening, during which reads go on.
  func prepareOpening(with keySet: KeySet) throws -> Opening {
    try committer.whenNoCommitHasFailed { lock in
      let base = layout
      guard !custody.isClosed else { throw CofferError.vaultClosed }
      let offer = try custody.offer(unlockingWith: keySet)
      let next = try base.with(offer.keys, verifyingKey: keySet.catalogVerifyingKey)
        .withStoredCatalog()
      for compartment in try next.openCompartments() where !mayBeOpen(compartment) {
        flushLeftoverLog(of: compartment, in: next)
      }
      return Opening(
        base: base, offer: offer, next: next, faults: try pool.prepare(for: next, lock))
    }
  }

  /// A crash may have left deleted rows in it. Needs the commit lock.
  func flushLeftoverLog(of compartment: Compartment, in layout: Layout) {
    // A commit can outlast its transaction, and must not be checkpointed before it is published.
    guard committer.lastUnsynced?.compartment != compartment else { return }
    flushLogOrReport(of: compartment, in: layout)
  }

  /// Returns the faults; nil if the layout has changed since. The opening may then have a key that
  /// the end of a hold is wiping, or the catalog from before a migration.
  func install(_ opening: Opening) -> [CofferError]? {
    commitLock.exclusive { lock in
      guard layout === opening.base, accept(opening.offer, with: opening.next, lock) else {
        pool.closeIdle { $0.layout === opening.next }
        return nil
      }
      return opening.faults
    }
  }

  /// For a vault whose catalog cannot be read: transactions throw `reason`, and no key is in force.
  package func refuseTransactions(because reason: CofferError) {
    commitLock.exclusive { pool.replaceLayout(with: layout.closed(because: reason), $0) }
  }

  /// Swaps the keys of compartments that have no file, at the same moment as `save` stores them.
  package func replaceKeys(
    of compartments: [Compartment], from keySet: KeySet, save: () throws -> Void
  )
    throws
  {
    try commitLock.exclusive { lock in
      // A vault that closed during the derivation may belong to another process by now.
      _ = try layout.schema.get()
      let offer = try custody.offer { purpose, key in
        guard case .file(let compartment) = purpose, compartments.contains(compartment) else {
          return key
        }
        return keySet.key(for: compartment)
      }
      try save()
      if offer.keys != offer.base { accept(offer, with: layout.with(offer.keys), lock) }
    }
  }

  /// Puts an offer in force, and wipes the keys that it replaces. False if the offer is out of date.
  @discardableResult
  func accept(_ offer: KeyOffer, with next: Layout, _ lock: borrowing CommitLock.Exclusive) -> Bool
  {
    guard let change = custody.accept(offer) else { return false }
    pool.replaceLayout(with: next, lock)
    for key in change.retired { custody.wipe(key) }
    return true
  }
}
