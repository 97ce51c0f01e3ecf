import CofferCore

/// The keys that new transactions get, at one moment.
struct OpenKeys: Sendable, Equatable {
  var files: [Compartment: KeyHandle] = [:]
  /// What a lock has left for the transactions of holds alone.
  var held: [Compartment: KeyHandle] = [:]
  /// Signs the catalog. It is there only while the vault is unlocked.
  var signing: KeyHandle?

  /// Whoever they are open to.
  var allFiles: [Compartment: KeyHandle] { files.merging(held) { key, _ in key } }

  var all: Set<KeyHandle> { Set(allFiles.values).union([signing].compactMap { $0 }) }

  func key(of compartment: Compartment, held isUnderHold: Bool) -> KeyHandle? {
    files[compartment] ?? (isUnderHold ? held[compartment] : nil)
  }
}

/// Keys that an unlock or a rotation would put in force. The files are checked with them first.
struct KeyOffer: Sendable {
  /// The keys at the time of the offer, some of which it takes over.
  let base: OpenKeys
  let keys: OpenKeys
}

/// What one step of `KeyState` did.
struct KeyChange: Sendable {
  let before: OpenKeys
  let after: OpenKeys
  /// Whether any hold is left.
  let isHolding: Bool

  var retired: Set<KeyHandle> { before.all.subtracting(after.all) }

  var retiredFiles: [Compartment: KeyHandle] {
    before.allFiles.filter { after.allFiles[$0.key] != $0.value }
  }
}

/// Which keys are in force, as a state machine with no files, no threads and no key's bytes.
///
/// A key goes one way: it is offered, it is in force, it is retired, it is wiped. No new transaction gets
/// a retired key, and it is wiped once those that are running have let go of its file.
struct KeyState: Sendable {
  /// What takes keys away. None of these can fail.
  enum Closing: CaseIterable {
    case lock, releaseHold, closeHighlySensitive, close
  }

  private(set) var keys: OpenKeys = OpenKeys()
  private(set) var retired: Set<KeyHandle> = []
  private(set) var holdCount: Int = 0
  private(set) var isClosed: Bool = false

  /// Nil, with nothing changed, if the keys are no longer those that the offer was made on: it may
  /// then have taken over one that is being wiped.
  mutating func accept(_ offer: KeyOffer) -> KeyChange? {
    guard !isClosed, offer.base == keys else { return nil }
    return change(to: offer.keys)
  }

  /// False unless the class that a hold keeps is open to everyone.
  mutating func takeHold() -> Bool {
    guard keys.files.keys.contains(where: { $0.protection == .completeUnlessOpen }) else {
      return false
    }
    holdCount += 1
    return true
  }

  mutating func apply(_ closing: Closing) -> KeyChange {
    var next = keys
    switch closing {
    case .lock:
      next.files = keys.files.filter { !$0.key.protection.closesOnLock }
      next.held = keys.allFiles.filter { holdCount > 0 && $0.key.protection == .completeUnlessOpen }
      next.signing = nil
    case .releaseHold:
      holdCount -= 1
      if holdCount == 0 { next.held = [:] }
    case .closeHighlySensitive:
      next.files = keys.files.filter { $0.key.classification != .highlySensitive }
      next.held = keys.held.filter { $0.key.classification != .highlySensitive }
    case .close:
      isClosed = true
      next = OpenKeys()
    }
    return change(to: next)
  }

  /// False if `key` is in force, or has been wiped already.
  mutating func forget(retired key: KeyHandle) -> Bool { retired.remove(key) != nil }

  private mutating func change(to next: OpenKeys) -> KeyChange {
    let change = KeyChange(before: keys, after: next, isHolding: holdCount > 0)
    retired.formUnion(change.retired)
    keys = next
    return change
  }
}

extension Compartment {
  /// For a transaction that runs under a hold, or one that does not.
  func closesOnLock(held: Bool) -> Bool { held ? protection == .complete : protection.closesOnLock }
}
