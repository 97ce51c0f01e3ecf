/// What a vault does by itself: merging appends, purging, and closing highly sensitive data early.
final class BackgroundMaintenance: Sendable {
  private struct State {
    var purgeTimer: Task<Void, Never>?
    var idleDeadline: Deadline = Deadline(after: .zero)
    var isWatchingIdleness: Bool = false
    var isStopped: Bool = false
  }

  let purger: Purger
  private let installMarker: InstallMarker?
  private let store: Store
  private let scheduler: Scheduler
  private let lifecycle: Lifecycle
  private let configuration: Vault.Configuration
  private let state: Monitor<State> = Monitor(State())

  init(
    store: Store, scheduler: Scheduler, lifecycle: Lifecycle, peers: PeerCoordinator,
    installMarker: InstallMarker?, configuration: Vault.Configuration
  ) {
    self.store = store
    self.scheduler = scheduler
    self.lifecycle = lifecycle
    self.configuration = configuration
    purger = Purger(scheduler: scheduler, processName: peers.name)
    self.installMarker = installMarker
    if let installMarker { Task.detached { await installMarker.checkOrNotify(sweeping: false) } }
    if !configuration.leavesLeaseWhenIdle {
      peers.didSeeAppends.set { [weak self] in self?.mergeLateAppends() }
    }
    lifecycle.atEachUnlock(
      merge: { await scheduler.mergeOrNotify() },
      maintenance: { [weak self] in await self?.didUnlock() })
    _ = lifecycle.unlockListeners.add { [weak self] in self?.restartIdleTime() }
    // With no passphrase it opens unlocked.
    if lifecycle.machine.state == .unlocked,
      (try? store.layout.schema.get().catalog.appendKeys.isEmpty) == false
    {
      lifecycle.mergingAppends { [] }
    }
    if configuration.policy.highlySensitiveCloses != .onLock {
      scheduler.didUseHighlySensitiveData.set { [weak self] in self?.didUseHighlySensitiveData() }
      restartIdleTime()
    }
    guard let interval = configuration.purgeInterval else { return }
    // `Task.sleep(for:)` can corrupt the task's allocator when modules specialise it differently.
    let nanoseconds = UInt64(min(max(interval / .nanoseconds(1), 1e7), 1e18))
    state.update {
      $0.purgeTimer = Task.detached { [weak self] in
        while (try? await Task.sleep(nanoseconds: nanoseconds)) != nil {
          await self?.purger.purgeIfClockIsSound()
        }
      }
    }
  }

  func stop() {
    let timer = state.update {
      $0.isStopped = true
      return $0.purgeTimer
    }
    timer?.cancel()
  }

  /// The unlock waits for the purge, so that expired rows are not seen, but not for long: the
  /// writer may be busy.
  func didUnlock() async {
    restartIdleTime()
    // Cancelling the unlock does not stop these. A merge that failed is tried again.
    await Task { [scheduler, installMarker] in
      await scheduler.mergeOrNotify()
      await installMarker?.checkOrNotify(sweeping: true)
    }.value
    let isDone = Monitor(false)
    Task.detached { [self] in
      await scheduler.repairTriggersIfDue()
      if configuration.purgeInterval == nil {
        await scheduler.resumeScrubbing()
      } else {
        await purger.purgeIfClockIsSound()
      }
      isDone.update { $0 = true }
    }
    let deadline = Deadline(after: max(configuration.gracePeriod, .seconds(1)))
    _ = await scheduler.workers.perform { isDone.wait(until: { $0 }, deadline: { deadline }) }
  }

  /// Rows may have been sealed by a locked process, or by a transaction from before the unlock.
  private func mergeLateAppends() {
    guard
      (try? store.layout.openCompartments())?.contains(where: {
        $0.protection == .completeUnlessOpen
      }) == true
    else { return }
    Task.detached { [scheduler] in await scheduler.mergeOrNotify() }
  }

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
