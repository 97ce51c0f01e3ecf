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
    var isFinished: Bool = false
    /// The subject of notifications.
    weak var vault: Vault?
  }

  private let hooks: Registry<Registration> = Registry()
  private let listeners: Registry<Listener> = Registry()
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
    hooks.add(Registration(protection: protection, moment: moment, hook: hook))
  }

  func availability(of protection: ProtectionClass) -> Availability {
    state.read { $0.availability[protection] ?? .closed }
  }

  func stream(for protection: ProtectionClass) -> AsyncStream<Availability> {
    let (stream, continuation) = AsyncStream.makeStream(
      of: Availability.self, bufferingPolicy: .bufferingNewest(64))
    state.read { state in
      continuation.yield(state.availability[protection] ?? .closed)
      guard !state.isFinished else { return continuation.finish() }
      let subscription = listeners.add(Listener(protection: protection, stream: continuation))
      continuation.onTermination = { _ in subscription.cancel() }
    }
    return stream
  }

  func announce(_ availability: Availability, of classes: [ProtectionClass]) {
    let vault = state.update { state in
      for protection in classes { state.availability[protection] = availability }
      for listener in listeners.values where classes.contains(listener.protection) {
        listener.stream.yield(availability)
      }
      return state.vault
    }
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
    let due = hooks.values.filter { $0.moment == moment && classes.contains($0.protection) }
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
    state.update { $0.isFinished = true }
    for listener in listeners.removeAll() { listener.stream.finish() }
    _ = hooks.removeAll()
  }
}

extension Monitor {
  /// Blocks until `isReady` holds, or a deadline that another thread may bring forward passes.
  @discardableResult
  func wait(until isReady: (State) -> Bool, deadline: () -> Deadline) -> Bool {
    while !read(isReady) {
      if deadline().hasPassed { return false }
      let slice = min(deadline(), Deadline(after: .milliseconds(50)))
      update(when: isReady, orAt: { _ in slice }, { _ in })
    }
    return true
  }
}
