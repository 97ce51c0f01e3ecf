/// Where a vault is in its life.
public enum LockState: String, Sendable, CaseIterable, CustomStringConvertible {
  /// Opened, and not unlocked yet.
  case beforeFirstUnlock = "before-first-unlock"
  /// Everything is open.
  case unlocked
  /// Locked again after an unlock.
  case locked
  /// Closed for good.
  case closed

  /// A stable name.
  public var description: String { rawValue }

  /// Whether a protection class is open in this state, given an enrolled device key.
  func opens(_ protection: ProtectionClass) -> Bool {
    switch self {
    case .beforeFirstUnlock: protection == .none
    case .unlocked: true
    case .locked: !protection.closesOnLock
    case .closed: false
    }
  }
}

/// Whether the data of a protection class can be used.
public enum Availability: Sendable {
  /// It can be used.
  case open
  /// It can still be used, until the grace period ends at the latest.
  case closing
  /// Touching it throws `locked`.
  case closed
}

/// The lock lifecycle, with no files and no threads.
struct LockMachine: Sendable, Equatable {
  enum Event: CaseIterable {
    case unlock, lock, close
  }

  private(set) var state: LockState = .beforeFirstUnlock
  /// Without an enrolled device key, even the `none` class waits for the first unlock.
  let hasDeviceKey: Bool

  init(hasDeviceKey: Bool) { self.hasDeviceKey = hasDeviceKey }

  var openClasses: Set<ProtectionClass> {
    state == .beforeFirstUnlock && !hasDeviceKey
      ? [] : Set(ProtectionClass.allCases.filter(state.opens))
  }

  func after(_ event: Event) -> LockMachine {
    var next = self
    switch (state, event) {
    case (.closed, _), (.beforeFirstUnlock, .lock): break
    case (_, .unlock): next.state = .unlocked
    case (_, .lock): next.state = .locked
    case (_, .close): next.state = .closed
    }
    return next
  }

  /// The classes that `event` opens or closes, the strongest first.
  func changes(on event: Event) -> [ProtectionClass] {
    openClasses.symmetricDifference(after(event).openClasses).sorted(by: >)
  }
}
