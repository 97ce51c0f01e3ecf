import FoundationEssentials

/// Tells hooks, streams and the notification center when a protection class opens or closes.
final class Observers: Sendable {
  typealias Hook = @Sendable () async -> Void

  private struct Registration: Sendable {
    let protection: ProtectionClass
    let moment: Availability
    let hook: Hook
  }

  private struct Listener: Sendable {
    let protection: ProtectionClass
    let stream: AsyncStream<Availability>.Continuation
  }

  private struct State {
    var availability: [ProtectionClass: Availability]
    var hooks: [Int: Registration] = [:]
    var listeners: [Int: Listener] = [:]
    var lastID: Int = 0
    var isFinished: Bool = false
    /// The subject of notifications.
    weak var vault: Vault?

    mutating func nextID() -> Int {
      lastID += 1
      return lastID
    }
  }

  private let state: Monitor<State>
  private let center: NotificationCenter
  private let notify: @Sendable (Notice) -> Void

  init(open: Set<ProtectionClass>, configuration: Vault.Configuration) {
    state = Monitor(State(availability: Dictionary(uniqueKeysWithValues: open.map { ($0, .open) })))
    center = configuration.notificationCenter
    notify = configuration.onNotice
  }

  func setSubject(_ vault: Vault) { state.update { $0.vault = vault } }

  func add(_ hook: @escaping Hook, for protection: ProtectionClass, at moment: Availability)
    -> Subscription
  {
    let id = state.update { state in
      let id = state.nextID()
      state.hooks[id] = Registration(protection: protection, moment: moment, hook: hook)
      return id
    }
    // Released outside the lock: what a hook captured may do anything as it goes.
    return Subscription { [weak self] in _ = self?.state.update { $0.hooks.removeValue(forKey: id) }
    }
  }

  func availability(of protection: ProtectionClass) -> Availability {
    state.read { $0.availability[protection] ?? .closed }
  }

  func stream(for protection: ProtectionClass) -> AsyncStream<Availability> {
    let (stream, continuation) = AsyncStream.makeStream(
      of: Availability.self, bufferingPolicy: .bufferingNewest(64))
    // Nobody awaits the stream yet, so yielding here runs no other code.
    let id = state.update { state -> Int? in
      continuation.yield(state.availability[protection] ?? .closed)
      guard !state.isFinished else { return nil }
      let id = state.nextID()
      state.listeners[id] = Listener(protection: protection, stream: continuation)
      return id
    }
    if let id {
      continuation.onTermination = { [weak self] _ in
        _ = self?.state.update { $0.listeners.removeValue(forKey: id) }
      }
    } else {
      continuation.finish()
    }
    return stream
  }

  /// Calls come one at a time, from the lifecycle's queue, which keeps each stream in order.
  func announce(_ availability: Availability, of classes: [ProtectionClass]) {
    let (vault, listeners) = state.update { state in
      for protection in classes { state.availability[protection] = availability }
      return (state.vault, state.listeners.values.filter { classes.contains($0.protection) })
    }
    for listener in listeners { listener.stream.yield(availability) }
    guard let vault else { return }
    for protection in classes {
      switch availability {
      case .open: center.post(Vault.DidOpen(protection: protection), subject: vault)
      case .closing: center.post(Vault.WillClose(protection: protection), subject: vault)
      case .closed: center.post(Vault.DidClose(protection: protection), subject: vault)
      }
    }
  }

  /// Runs the hooks side by side, and blocks until they finish or the deadline, which may move,
  /// passes. Those that are left are not waited for, and will-close hooks are cancelled too.
  func runHooks(
    at moment: Availability, of classes: [ProtectionClass], until deadline: () -> Deadline
  ) {
    let due = state.read(\.hooks).sorted { $0.key < $1.key }.map(\.value).filter {
      $0.moment == moment && classes.contains($0.protection)
    }
    let remaining = Monitor(due.count)
    let tasks = due.map { registration in
      Task.detached {
        await registration.hook()
        remaining.update { $0 -= 1 }
      }
    }
    guard !remaining.wait(until: { $0 == 0 }, deadline: deadline) else { return }
    for task in tasks where moment == .closing { task.cancel() }
    notify(Notice(.hookOverran, "A hook was still running when the grace period ended."))
  }

  /// Ends the streams, and lets go of the hooks and whatever they captured.
  func finish() {
    let (_, listeners) = state.update { state in
      state.isFinished = true
      return (exchange(&state.hooks, with: [:]), exchange(&state.listeners, with: [:]))
    }
    for listener in listeners.values { listener.stream.finish() }
  }
}
