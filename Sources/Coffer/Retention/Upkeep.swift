import FoundationEssentials

/// What a vault does by itself: merging appends, purging, and closing highly sensitive data early.
final class Upkeep: Sendable {
  private struct State {
    var purgeTimer: Task<Void, Never>?
    var idleDeadline: Deadline = Deadline(after: .zero)
    var isWatchingIdleness: Bool = false
    var isStopped: Bool = false
  }

  /// A wrong clock would purge rows that are not due, and they would be gone for good.
  private static let plausibleStep: ClosedRange<TimeInterval> = -86_400...30 * 86_400

  let installMarker: InstallMarker?
  private let tenantName: String
  private let store: Store
  private let scheduler: Scheduler
  private let lifecycle: Lifecycle
  private let configuration: Vault.Configuration
  private let state: Monitor<State> = Monitor(State())

  init(
    store: Store, scheduler: Scheduler, lifecycle: Lifecycle, tenant: Tenant,
    configuration: Vault.Configuration
  ) {
    (self.store, self.scheduler, self.lifecycle, self.configuration) = (
      store, scheduler, lifecycle, configuration
    )
    tenantName = tenant.name
    installMarker = configuration.installMarkerPath.map {
      InstallMarker(at: $0, scheduler: scheduler)
    }
    if let installMarker { Task.detached { try? await installMarker.check() } }
    if !configuration.leavesLeaseWhenIdle {
      tenant.didSeeAppends.update { $0 = { [weak self] in self?.mergeOthersAppends() } }
    }
    lifecycle.atEachUnlock(
      merge: { try? await Merge(scheduler: scheduler).run() },
      upkeep: { [weak self] in await self?.didUnlock() })
    _ = lifecycle.unlockListeners.add { [weak self] in self?.restartIdleTime() }
    // With no passphrase it opens unlocked.
    if lifecycle.machine.state == .unlocked,
      (try? store.layout.schema.get().catalog.appendKeys.isEmpty) == false
    {
      lifecycle.mergingAppends { [] }
    }
    if configuration.policy.highlySensitiveCloses != .onLock {
      scheduler.didUseHighlySensitiveData.update {
        $0 = { [weak self] in self?.didUseHighlySensitiveData() }
      }
      restartIdleTime()
    }
    guard let interval = configuration.purgeInterval else { return }
    // `Task.sleep(for:)` can corrupt the task's allocator when modules specialise it differently.
    let nanoseconds = UInt64(min(max(interval / .nanoseconds(1), 1e7), 1e18))
    state.update {
      $0.purgeTimer = Task.detached { [weak self] in
        while (try? await Task.sleep(nanoseconds: nanoseconds)) != nil {
          await self?.purgeIfClockIsSound()
        }
      }
    }
  }

  func stop() {
    state.update {
      $0.isStopped = true
      $0.purgeTimer?.cancel()
    }
  }

  /// The unlock waits for the purge, so that expired rows are not seen, but not for long: the
  /// writer may be busy.
  func didUnlock() async {
    restartIdleTime()
    // Cancelling the unlock does not stop these. A merge that failed is tried again, and reported.
    await Task { [scheduler, installMarker] in
      await Merge(scheduler: scheduler).runOrNotify()
      try? await installMarker?.check()
      try? await installMarker?.sweep()
    }.value
    guard configuration.purgeInterval != nil else { return }
    let isDone = Monitor(false)
    Task.detached { [self] in
      await purgeIfClockIsSound()
      isDone.update { $0 = true }
    }
    let deadline = Deadline(after: max(configuration.gracePeriod, .seconds(1)))
    _ = await scheduler.workers.perform { isDone.wait(until: { $0 }, deadline: { deadline }) }
  }

  /// A locked process may have appended rows, which this one can merge.
  private func mergeOthersAppends() {
    guard
      (try? store.layout.openCompartments())?.contains(where: {
        $0.protection == .completeUnlessOpen
      }) == true
    else { return }
    Task.detached { [scheduler] in await Merge(scheduler: scheduler).runOrNotify() }
  }

  // MARK: Purging

  func purge() async throws -> [PurgeResult] {
    await trustClock()
    return try await Purge(
      store: store, scheduler: scheduler, now: configuration.now(), writer: tenantName
    ).run()
  }

  private func purgeIfClockIsSound() async {
    guard let catalog = try? await scheduler.catalog() else { return }
    let trusted = await scheduler.workers.perform { [store] in
      try? store.audit.reading { try $0.trustedTime() }
    }
    let step = trusted.map { configuration.now().timeIntervalSince($0) } ?? 0
    guard Self.plausibleStep.contains(step) else {
      guard await hasRetention(catalog) else { return await trustClock() }
      return notify(
        "The clock has moved \(step < 0 ? "back" : "on") \(counted(Int(abs(step) / 86_400), "day")) since it "
          + "was last seen, so expired rows are not purged. If the clock is right, run `coffer purge`."
      )
    }
    // Not at each unlock, which would cost a sync.
    if trusted == nil || step > 3_600 { await trustClock() }
    let purge = Purge(
      store: store, scheduler: scheduler, now: configuration.now(), writer: tenantName)
    guard await purge.mayFindAnything() else { return }
    let results =
      (try? await purge.run()) ?? []
    for result in results {
      if let failure = result.failure, failure.code != .locked {
        notify("\(result.name) was not purged. \(failure)")
      }
      guard result.referenced + result.unreadable > 0 else { continue }
      notify(
        "\(result.name) keeps \(result.referenced) expired and \(result.unreadable) undated rows. `coffer purge` says more."
      )
    }
  }

  private func trustClock() async {
    let now = configuration.now()
    await scheduler.workers.perform { [store] in
      try? store.audit.reading { try $0.setTrustedTime(now) }
    }
  }

  /// Whether anything can expire. A closed compartment may have such records.
  private func hasRetention(_ catalog: Catalog) async -> Bool {
    if catalog.tables.contains(where: { $0.retention?.days != nil }) { return true }
    let found = try? await scheduler.run(.read, isUse: false) { transaction in
      try transaction.withConnection {
        try !FileTable($0).select("expiry NOT NULL OR name IS NULL LIMIT 1").isEmpty
      }
        || RecordTable.homes(in: catalog).contains { home in
          try !Reader(transaction).quietly(
            "SELECT 1 FROM \(home.qualify(RecordTable.name)) WHERE expiry NOT NULL LIMIT 1"
          ).isEmpty
        }
    }
    return found ?? true
  }

  private func notify(_ message: String) { configuration.onNotice(Notice(.purgeTrouble, message)) }

  // MARK: Closing highly sensitive data

  private func didUseHighlySensitiveData() {
    if configuration.policy.highlySensitiveCloses == .afterEachUse {
      lifecycle.closeHighlySensitive()
    }
    restartIdleTime()
  }

  /// On a thread of its own, so that a stuck cooperative pool cannot keep the keys.
  private func restartIdleTime() {
    guard case .whenIdle(let limit) = configuration.policy.highlySensitiveCloses else { return }
    let needsWatcher = state.update { state in
      state.idleDeadline = Deadline(after: limit)
      defer { state.isWatchingIdleness = true }
      return !state.isWatchingIdleness
    }
    guard needsWatcher else { return }
    WorkerPool().submit { [state, lifecycle] in
      let isStopped = state.update(when: \.isStopped, orAt: \.idleDeadline) { state in
        state.isWatchingIdleness = false
        return state.isStopped
      }
      if !isStopped { lifecycle.closeHighlySensitive() }
    }
  }
}
