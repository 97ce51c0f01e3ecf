import FoundationEssentials

/// This process as the others that share its vault see it. It answers their requests, puts the
/// vault down when the lease leaves, and picks it up again.
final class PeerCoordinator: LeaseDelegate {
  /// Names this process for as long as it has the vault open.
  let name: String
  private let store: Store
  private let keyring: Keyring
  private let lifecycle: Lifecycle

  /// Called after another process has sealed appends.
  let didSeeAppends: Monitor<(@Sendable () -> Void)?> = Monitor(nil)
  /// What others have been told since the lease came. Once is enough: to act on it they must take the lease.
  private let announced: Monitor<Set<ControlRequest.Kind>> = Monitor([])

  init(store: Store, keyring: Keyring, lifecycle: Lifecycle, server: ControlServer?) {
    self.store = store
    self.keyring = keyring
    self.lifecycle = lifecycle
    name = server?.name ?? VaultDirectory.newSocketName()
    store.changes.onCommit { [weak self] hasQueuedRows in
      self?.announce(.changed)
      if hasQueuedRows { self?.announce(.appended) }
    }
    store.lease.serve(self)
    server?.start(
      answering: { [weak self] in self?.handle($0, reply: $1) },
      whileInPlace: { [weak lease = store.lease] in (try? lease?.requireInPlace()) != nil })
    lifecycle.onClose { server?.stop() }
  }

  // MARK: The lease

  func willRelease() -> Bool {
    do {
      // Undone later, it would take the next holder's commits with it.
      try store.undoFailedCommit()
    } catch {
      store.failures.report(
        error, as: .storageTrouble, "The vault cannot be handed to another process.")
      return false
    }
    store.commitLock.exclusive { store.closeIdle() }
    store.audit.suspend()
    return true
  }

  func didReacquire() throws {
    try store.layout.directory.requireNotWiped()
    try keyring.reload()
    try store.intent.recover()
    try store.layout.directory.tidyAfterOthers()
    let keys = KeyRenewal(keyring: keyring, successions: store.state.read(\.successions))
    try store.reread(with: keys)
    try store.audit.resume { try keys.current($0, or: \.auditLogKey)?.key }
    store.state.update { $0.successions = [] }
    announced.update { $0 = [] }
  }

  func peerIsWaiting() { store.endIdleTransactions() }

  func didFindVaultGone(isNews: Bool) {
    if isNews {
      store.settings.onNotice(
        Notice(
          .vaultMoved,
          "\(store.layout.directory.path) was removed, moved or replaced while it was open, or its lease file was. "
            + "This process locks it, and takes no calls until that is back or the vault is opened again."
        ))
    }
    if lifecycle.machine.state == .unlocked { lifecycle.requestLock(within: nil) {} }
  }

  private func announce(_ kind: ControlRequest.Kind) {
    guard announced.update({ $0.insert(kind).inserted }) else { return }
    ControlClient.tellAll(ControlRequest(kind), in: store.layout.directory, but: name)
  }

  // MARK: Requests

  private func handle(_ request: ControlRequest, reply: @escaping @Sendable (ControlReply) -> Void)
  {
    switch request.kind {
    case .status:
      reply(status)
    case .handOver:
      store.lease.handOver()
    case .changed:
      store.changes.didChangeElsewhere()
    case .appended:
      didSeeAppends.read { $0 }?()
    case .succession:
      let succession = Succession(encoded: request.secret?.withOwnBytes { Array($0) } ?? [])
      store.state.update { $0.successions = $0.successions.suffix(15) + [succession] }
      reply(status)
      // So that the old keys go as soon as the rotation ends, and not at this process's next call,
      // which throws whatever goes wrong here.
      Task.detached { [lease = store.lease] in try? await lease.withoutHandOver {} }
    case .lock:
      lifecycle.requestLock(within: nil) { reply(self.status) }
    case .wiped:
      lifecycle.requestClose(because: .vaultWiped) { reply(self.status) }
    case .unlock:
      let requests = lifecycle.lockRequests
      Task.detached { [self] in
        do {
          let passphrase = try request.secret.map {
            try Passphrase(encoded: $0, droppingLineEnd: false)
          }
          request.secret?.wipe()
          try await lifecycle.unlock(passphrase, unlessLockedSince: requests)
          reply(status)
        } catch {
          reply(status.failing(with: error))
        }
      }
    }
  }

  private var status: ControlReply {
    ControlReply(
      name: String(ProcessInfo.processInfo.processName.prefix(200)),
      state: lifecycle.machine.state.rawValue,
      holds: store.state.read(\.holds), hasLease: store.lease.isHeld)
  }
}
