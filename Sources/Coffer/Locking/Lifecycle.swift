/// Carries out unlocks, locks and the close, one at a time and in the order asked.
///
/// The work runs on a thread of its own, so a lock goes through even if every thread of the
/// cooperative pool is stuck.
final class Lifecycle: Sendable {
  private struct State {
    var machine: LockMachine
    /// Counts requests to lock, so that an unlock that one has overtaken can be dropped.
    var lockRequests: Int = 0
    /// Counts the locks and closes that have begun.
    var locksBegun: Int = 0
    /// The ends of the grace periods of the requests not yet met. The earliest binds them all.
    var deadlines: [Deadline] = []
    var didUnlock: (@Sendable () async -> Void)?
    var mergeAppends: (@Sendable () async -> Void)?
    /// The last unlock's merge, and then its announcement.
    var opening: Task<Void, Never>?
    /// What calls throw after the close.
    var closeReason: CofferError = .vaultClosed
  }

  let observers: Observers
  private let store: Store
  private let keyring: Keyring

  private let workers: WorkerPool
  private let configuration: Vault.Configuration
  private let sources: Registry<Subscription> = Registry()
  private let queue: WorkerPool = WorkerPool(limit: 1)
  private let state: Monitor<State>

  init(
    _ machine: LockMachine, store: Store, keyring: Keyring, workers: WorkerPool,
    configuration: Vault.Configuration
  ) {
    state = Monitor(State(machine: machine))
    observers = Observers(open: machine.openClasses, configuration: configuration)
    self.store = store
    self.keyring = keyring
    self.workers = workers
    self.configuration = configuration
  }

  var machine: LockMachine { state.read(\.machine) }
  var lockRequests: Int { state.read(\.lockRequests) }

  var isHelper: Bool { configuration.isHelper }

  /// Told of each unlock before it returns, on the lifecycle's thread.
  let unlockListeners: Registry<@Sendable () -> Void> = Registry()

  /// Told of each change of the lock state, likewise.
  let stateListeners: Registry<@Sendable () -> Void> = Registry()
  /// Applies the configuration's migrations. It gets the passphrase, and how many locks had been requested before the unlock.
  let upgrade: SetOnce<@Sendable (Passphrase?, _ lockRequests: Int) async throws -> Void> =
    SetOnce()
  /// The vaults that are doing that, which lock whenever this one is asked to.
  let helpers: Registry<Lifecycle> = Registry()

  static let overtaken: CofferError = CofferError(
    .locked, "The vault was locked again while the unlock waited.")

  // MARK: Unlocking

  /// Asks the provider outside the queue: it may wait on a person, and a lock must not wait on it.
  func unlockByProvider(unlessLockedSince earlier: Int? = nil) async throws {
    let (machine, requests) = state.read { ($0.machine, earlier ?? $0.lockRequests) }
    guard machine.state != .closed else { throw state.read(\.closeReason) }
    if isOpen(Compartment.all), state.read(\.deadlines.isEmpty) {
      await awaitOpening()
      // A vault with no passphrase opens unlocked, so this is as near as it comes to an unlock.
      guard !keyring.keybag.hasPassphrase else { return }
      try await upgrade.value?(nil, requests)
      await state.read(\.didUnlock)?()
      return
    }
    // Another process may have set or removed the passphrase.
    try await store.lease.withoutHandOver {}
    let passphrase =
      keyring.keybag.hasPassphrase || keyring.deviceKeyPath == nil
      ? try await configuration.passphraseProvider?() : nil
    try await unlock(passphrase, unlessLockedSince: requests)
  }

  func unlock(_ passphrase: Passphrase?, unlessLockedSince requests: Int? = nil) async throws {
    let before = lockRequests
    // Others would wait for the lease throughout the derivation. With none, a lock takes its place in the queue.
    let (isShared, mayWaitOutside) = await workers.perform { [store, keyring] in
      ((try? store.directory.sockets().count) ?? 0 > 1, keyring.hasNamedSlots())
    }
    // A lock that is still in its grace period comes first.
    if upgrade.value != nil { await settle() }
    let upgrade = store.layout.isUnlocked ? nil : upgrade.value
    let takesLong = isShared || mayWaitOutside || upgrade != nil
    let passphrase = takesLong ? await keyring.preparing(passphrase) : passphrase
    let ofChip =
      mayWaitOutside && configuration.refusesUnlockOn.contains(.tpm)
      ? await workers.perform(keyring.concernsOfChip) : []
    try await upgrade?(passphrase, requests ?? before)
    let (opened, locks) = try await store.lease.withoutHandOver { hasWaited in
      // The lease may have been long in coming, and a lock that was asked for meanwhile must win.
      let requests = requests ?? (hasWaited || takesLong ? before : nil)
      return try await exclusively { [self] in
        guard requests == nil || requests == lockRequests else { throw Self.overtaken }
        try checkPosture(adding: ofChip)
        let failures = keyring.recentFailures
        let opened = try store.audit.notingFailure {
          try keyring.withKeys(passphrase) { try open(with: $0, after: failures) }
        }
        for listener in unlockListeners.values + stateListeners.values { listener() }
        return (opened, state.read(\.locksBegun))
      }
    }
    await awaitOpening()
    guard let opened else { return }
    await state.read(\.didUnlock)?()
    // They would run after the did-close hooks, and show what has just been hidden.
    guard state.read(\.locksBegun) == locks else { return }
    await runHooks(at: .open, of: opened)
  }

  /// Returns the protection classes that it opened; nil if all that `keys` open was open.
  private func open(with keys: KeySet, after failures: Int) throws -> [ProtectionClass]? {
    guard !isOpen(keys.compartments) || keys.catalogSigningKey != nil && !store.layout.isUnlocked
    else { return nil }
    store.audit.open(with: keys)
    // A process with no device key could not log those itself.
    store.audit.recordOrNotify(
      .unlock, note: failures > 0 ? "after \(counted(failures, "wrong passphrase"))" : nil,
      slot: keys.slot)
    let opening = machine.changes(on: .unlock)
    try mergingAppends {
      for fault in try store.open(with: keys) {
        configuration.onNotice(Notice(.compartmentUnusable, fault.description))
      }
      state.update { $0.machine = $0.machine.after(.unlock) }
      return opening
    }
    return opening
  }

  /// `open` opens files. The classes that it returns are announced once their appends have joined
  /// their tables, unless a lock comes first. That is awaited off the queue, and holds up no lock.
  func mergingAppends(_ open: () throws -> [ProtectionClass]) rethrows {
    var classes: [ProtectionClass] = []
    store.mergeBarrier.willMerge(isHolding: store.holdCount > 0)
    defer {
      let (merge, locks, earlier) = state.read { ($0.mergeAppends, $0.locksBegun, $0.opening) }
      let task = Task.detached { [self, classes] in
        await earlier?.value
        await merge?()
        store.mergeBarrier.didMerge()
        store.changes.didChangeLayout()
        await queue.perform { [self] in
          if state.read(\.locksBegun) == locks, machine.state != .closed {
            observers.announce(.open, of: classes)
          }
        }
      }
      state.update { $0.opening = task }
    }
    classes = try open()
  }

  func awaitOpening() async { await state.read(\.opening)?.value }

  private func checkPosture(adding known: [Posture.Concern]) throws {
    guard !configuration.refusesUnlockOn.isEmpty else { return }
    let concerns = Posture.concerns() + keyring.concerns(in: store.directory) + known
    guard let concern = concerns.first(where: { configuration.refusesUnlockOn.contains($0.check) })
    else { return }
    let refusal = CofferError(
      .refused, "The vault does not unlock here. \(concern)", hint: concern.remedy)
    store.audit.count(refusal: refusal)
    throw refusal
  }

  private func isOpen(_ compartments: [Compartment]) -> Bool {
    machine.state == .unlocked && compartments.allSatisfy(store.layout.hasKey)
  }

  /// `merge` runs before an unlock is announced, and `maintenance` after that, before the did-open hooks.
  func atEachUnlock(
    merge: @escaping @Sendable () async -> Void, maintenance: @escaping @Sendable () async -> Void
  ) {
    state.update {
      $0.mergeAppends = merge
      $0.didUnlock = maintenance
    }
  }

  /// Returns once no new transaction can reach highly sensitive data. Its keys are wiped as soon
  /// as the transactions that are running have let go of them.
  func closeHighlySensitive() { finishClosing(store.retireHighlySensitiveKeys()) }

  /// Likewise for the keys that holds kept through a lock, if this is the last hold.
  func releaseHold() { finishClosing(store.releaseHold()) }

  private func finishClosing(_ retirement: Store.Retirement?) {
    guard let retirement else { return }
    let deadline = Deadline(after: configuration.gracePeriod)
    queue.submit { [self] in
      wipingStack {
        store.finishClosing(retirement) {
          state.read { ($0.deadlines + [deadline]).min() ?? deadline }
        }
      }
      workers.retireIdleThreads()
    }
  }

  /// Waits for the closings that are under way.
  func settle() async { await queue.perform {} }

  func afterTransitions(_ body: @escaping @Sendable () -> Void) { queue.submit(body) }

  /// Runs `body` between transitions, with the lease. That is fetched first, since a lock must not
  /// wait behind another process.
  func exclusively<T: Sendable>(_ body: @escaping @Sendable () throws -> T) async throws -> T {
    try await store.lease.withoutHandOver {
      try await queue.run { [self] in
        guard machine.state != .closed else { throw state.read(\.closeReason) }
        return try wipingStack(body)
      }
    }
  }

  // MARK: Locking and closing

  func lock(within limit: Duration?) async { await shut(.lock, within: limit) }

  func close() async {
    await shut(.close, within: nil)
    observers.finish()
  }

  /// Closes at once, with no grace period and no need of the cooperative pool.
  func requestClose(because reason: CofferError, then didClose: @escaping @Sendable () -> Void) {
    state.update { if $0.machine.state != .closed { $0.closeReason = reason } }
    request(.close, within: .zero) { [self] closed in
      didClose()
      Task.detached {
        await self.runHooks(at: .closed, of: closed)
        self.observers.finish()
      }
    }
  }

  func onClose(_ action: @escaping @Sendable () -> Void) {
    _ = sources.add(Subscription(onCancel: action))
  }

  /// For a vault that is dropped without `close`. Nothing can be running on it.
  func abandon() {
    guard machine.state != .closed else { return }
    closeFiles()
    finish(.close, announcing: .closed, of: machine.changes(on: .close))
    observers.finish()
  }

  /// Asks for a lock without waiting for it, and with no need of the cooperative pool. `didLock`
  /// runs once the keys are wiped.
  func requestLock(within limit: Duration?, then didLock: @escaping @Sendable () -> Void) {
    request(.lock, within: limit) { [self] closed in
      didLock()
      Task.detached { await self.runHooks(at: .closed, of: closed, within: limit) }
    }
  }

  private func shut(_ event: LockMachine.Event, within limit: Duration?) async {
    let closed = await awaitCallback { request(event, within: limit, then: $0) }
    await runHooks(at: .closed, of: closed, within: limit)
  }

  private func request(
    _ event: LockMachine.Event, within limit: Duration?,
    then finished: @escaping @Sendable (_ closed: [ProtectionClass]) -> Void
  ) {
    let grace = configuration.gracePeriod
    let deadline = Deadline(after: min(limit ?? grace, grace))
    state.update {
      $0.lockRequests += 1
      $0.deadlines.append(deadline)
    }
    let (start, acting, helpers) = (ContinuousClock.now, Acting.current, helpers.values)
    let unlockedHelpers = Monitor(helpers.count)
    for helper in helpers {
      helper.requestLock(within: limit) { unlockedHelpers.update { $0 -= 1 } }
    }
    queue.submit { [self] in
      let closed = acting.run { shutNow(event) { state.read { $0.deadlines.min() ?? deadline } } }
      unlockedHelpers.update(when: { $0 == 0 }, { _ in })
      if event == .lock, !closed.isEmpty { store.locks.count(waited: start.duration(to: .now)) }
      state.update { state in
        _ = state.deadlines.firstIndex(of: deadline).map { state.deadlines.remove(at: $0) }
      }
      finished(closed)
    }
  }

  private func shutNow(_ event: LockMachine.Event, by deadline: () -> Deadline) -> [ProtectionClass]
  {
    guard machine.after(event) != machine else { return [] }
    let closing = machine.changes(on: event)
    state.update { $0.locksBegun += 1 }
    observers.announce(.closing, of: closing)
    observers.runHooks(at: .closing, of: closing, until: deadline)
    store.drain(until: deadline)
    wipingStack { if event == .close { closeFiles() } else { store.lock() } }
    if event == .lock { store.audit.count([Access(.lock): 1]) }
    workers.retireIdleThreads()
    finish(event, announcing: .closed, of: closing)
    return closing
  }

  private func closeFiles() {
    store.close(because: state.read(\.closeReason))
    for source in sources.removeAll() { source.cancel() }
  }

  private func finish(
    _ event: LockMachine.Event, announcing availability: Availability, of classes: [ProtectionClass]
  ) {
    state.update { $0.machine = $0.machine.after(event) }
    observers.announce(availability, of: classes)
    for listener in stateListeners.values { listener() }
  }

  /// Outside the queue, so that these hooks can lock or unlock, and cannot delay a lock.
  private func runHooks(
    at moment: Availability, of classes: [ProtectionClass], within limit: Duration? = nil
  ) async {
    guard !classes.isEmpty else { return }
    let deadline = Deadline(
      after: min(limit ?? configuration.gracePeriod, configuration.gracePeriod))
    await workers.perform { [observers] in observers.runHooks(at: moment, of: classes) { deadline }
    }
  }

  // MARK: Lock sources

  func follow(_ source: some LockSource) throws -> Subscription {
    let connection = try source.connect(to: LockReceiver(self, notify: configuration.onNotice))
    let entry = sources.add(connection)
    guard machine.state != .closed else {
      connection.cancel()
      throw CofferError.vaultClosed
    }
    return Subscription {
      entry.cancel()
      connection.cancel()
    }
  }
}
