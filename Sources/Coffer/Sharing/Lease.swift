/// What a lease has to do as it leaves a process, and as it comes back.
protocol LeaseHolder: AnyObject, Sendable {
  /// Closes every file. If this returns false, the lease stays.
  func surrender() -> Bool
  /// Takes in what other processes have done.
  func regain() throws
  /// Called over and over while another process waits for uses to end.
  func hurry()
  /// Called each time that the vault is found to be no longer at its path.
  func didFindVaultGone(isNews: Bool)
}

/// One process's turn with a vault's files.
///
/// Whatever touches the files is a use of the lease. The process keeps the lease until another asks
/// for it, lets it go between uses, and asks for it back at its next one.
final class Lease: Sendable {
  struct Use: Sendable {
    fileprivate let round: Int
    fileprivate let isSpanning: Bool
  }

  private enum Phase: Equatable {
    case held
    /// Still held, but new uses wait, so that the running ones come to an end.
    case barred
    case away
    /// One thread is surrendering or regaining it.
    case changing
  }

  private struct State {
    var phase: Phase = .held
    var ending: CofferError?
    var uses: Int = 0
    /// Uses that run several transactions. None of those may meet the bar, or they would deadlock.
    var spanningUses: Int = 0
    /// The uses that began in an earlier round.
    var elders: Int = 0
    var round: Int = 0
    var isHandingOver: Bool = false
    var tenureEnds: Deadline = Deadline(after: shortestTenure)
    weak var holder: (any LeaseHolder)?
    /// Whether the vault was away from its path when that was last looked at.
    var isGone: Bool = false
    var nextLook: Deadline = Deadline(after: .zero)

    var isReady: Bool { phase == .held && ending == nil }

    mutating func admitAtOnce(spanning: Bool) -> Use? {
      isReady && !nextLook.hasPassed ? admit(spanning: spanning) : nil
    }

    mutating func admit(spanning: Bool) -> Use {
      uses += 1
      if spanning { spanningUses += 1 }
      return Use(round: round, isSpanning: spanning)
    }
  }

  /// Two busy processes would otherwise spend all of their time reopening files.
  private static let shortestTenure: Duration = .milliseconds(50)
  private static let slice: Duration = .milliseconds(20)
  /// Looking at the path costs about as much as a point read, so a busy process does it this often.
  private static let lookInterval: Duration = .milliseconds(1)

  private let file: LeaseFile
  private let timeout: Duration?
  private let leavesWhenIdle: Bool
  private let state: Monitor<State> = Monitor(State())
  private let worker: WorkerPool = WorkerPool(limit: 1)

  /// `file` is already taken.
  init(_ file: LeaseFile, configuration: Vault.Configuration) {
    self.file = file
    timeout = configuration.handOverTimeout
    leavesWhenIdle = configuration.leavesLeaseWhenIdle
  }

  /// Until this is called, the lease is not handed over.
  func serve(_ holder: some LeaseHolder) {
    state.update { $0.holder = holder }
    if leavesWhenIdle { startHandOver(isAsked: false) }
  }

  var isHeld: Bool { state.read { $0.phase == .held || $0.phase == .barred } }

  /// Throws if the vault has been removed, moved or replaced. Nobody could then lock this process
  /// by that path, and nobody would look for what it writes.
  func requireInPlace() throws {
    let isInPlace = file.isInPlace
    let (wasGone, holder, ending) = state.update(waking: .nobody) { state in
      defer { state.isGone = !isInPlace }
      state.nextLook = Deadline(after: isInPlace ? Self.lookInterval : .zero)
      return (state.isGone, state.holder, state.ending)
    }
    guard !isInPlace else { return }
    if let ending { throw ending }
    holder?.didFindVaultGone(isNews: !wasGone)
    throw CofferError.vaultIsGone
  }

  // MARK: Uses

  /// Blocks until this process has the lease.
  func enter(
    spanning: Bool = false, within limit: Duration? = nil, isCancelled: () -> Bool = { false }
  ) throws -> Use {
    if let use = state.update({ $0.admitAtOnce(spanning: spanning) }) { return use }
    try requireInPlace()
    let deadline = (limit ?? timeout).map(Deadline.init)
    func check() throws {
      if let ending = state.read(\.ending) { throw ending }
      if isCancelled() { throw CancellationError() }
    }
    while true {
      try check()
      let slice = Deadline(after: Self.slice)
      let (use, mustRegain): (Use?, Bool) = state.update(
        when: { $0.phase == .held || $0.phase == .away }, orAt: { _ in slice },
        { state in
          guard state.ending == nil else { return (nil, false) }
          if state.phase == .held { return (state.admit(spanning: spanning), false) }
          guard state.phase == .away else { return (nil, false) }
          state.phase = .changing
          return (nil, true)
        })
      if let use { return use }
      if mustRegain { return try regain(spanning: spanning, by: deadline, check: check) }
      if limit != nil, deadline?.hasPassed == true {
        throw CofferError(.busy, "Another process has the vault.")
      }
    }
  }

  func leave(_ use: Use) {
    let isIdle = state.update { state in
      state.uses -= 1
      if use.isSpanning { state.spanningUses -= 1 }
      if use.round < state.round { state.elders -= 1 }
      return state.uses == 0
    }
    if isIdle && leavesWhenIdle { startHandOver(isAsked: false) }
  }

  func using<T>(within limit: Duration? = nil, _ body: () throws -> T) throws -> T {
    let use = try enter(spanning: true, within: limit)
    defer { leave(use) }
    return try body()
  }

  /// No other process gets a turn until `body` returns, however many transactions it runs.
  func spanning<T>(isolation: isolated (any Actor)? = #isolation, _ body: () async throws -> T)
    async throws -> T
  {
    try await spanning { (_: Bool) in try await body() }
  }

  func spanning<T>(
    isolation: isolated (any Actor)? = #isolation, _ body: (_ hasWaited: Bool) async throws -> T
  ) async throws -> T {
    try requireInPlace()
    let ready = state.update { $0.isReady ? $0.admit(spanning: true) : nil }
    let use = if let ready { ready } else { try await waitToSpan() }
    defer { leave(use) }
    return try await body(ready == nil)
  }

  private func waitToSpan() async throws -> Use {
    try await WorkerPool().runCancellable { check in
      try self.enter(spanning: true) { (try? check()) == nil }
    }
  }

  /// For tidying that is needless if another process has the files. It never waits.
  func ifHeld(_ body: () -> Void) {
    let use = state.update {
      $0.phase == .held || $0.phase == .barred ? $0.admit(spanning: false) : nil
    }
    guard let use else { return }
    defer { leave(use) }
    if file.isInForce { body() }
  }

  /// Every later use throws `reason`. Returns once the lease is no longer changing hands.
  func refuseUses(because reason: CofferError) {
    state.update { $0.ending = $0.ending ?? reason }
    state.update(when: { $0.phase != .changing }, { _ in })
  }

  /// Lets go for good. Call after `refuseUses`, with every file closed.
  func end() {
    state.update { $0.phase = .away }
    file.release()
  }

  private func regain(spanning: Bool, by deadline: Deadline?, check: () throws -> Void) throws
    -> Use
  {
    do {
      try file.take(by: deadline, check: check)
      try requireInPlace()
      try state.read(\.holder)?.regain()
    } catch {
      file.release()
      state.update { $0.phase = .away }
      throw error
    }
    return state.update {
      $0.phase = .held
      $0.tenureEnds = Deadline(after: Self.shortestTenure)
      return $0.admit(spanning: spanning)
    }
  }

  // MARK: Handing over

  /// Another process is waiting.
  func handOver() { startHandOver(isAsked: true) }

  private func startHandOver(isAsked: Bool) {
    let mayStart = state.update { state in
      guard state.holder != nil, state.phase == .held, !state.isHandingOver else { return false }
      state.isHandingOver = true
      return true
    }
    guard mayStart else { return }
    worker.submit { [self] in
      if !isAsked { pause(for: Self.shortestTenure) }
      let isFree = isAsked || file.isWanted ? drain() : claimIfUnused()
      let isGone = isFree && state.read(\.holder)?.surrender() == true
      if isGone { file.release() }
      state.update { state in
        if isFree { state.phase = isGone ? .away : .held }
        state.isHandingOver = false
      }
    }
  }

  /// Waits for a moment with no use, for as long as anyone wants the lease.
  ///
  /// New uses are held up only once the long ones have ended, and only for a while: a closure may
  /// be waiting for one of them.
  private func drain() -> Bool {
    var patience = Duration.milliseconds(250)
    while true {
      state.update {
        $0.round = $0.round + 1
        $0.elders = $0.uses
      }
      guard
        waitWhileWanted(
          by: nil, for: { $0.elders == 0 && $0.spanningUses == 0 && $0.tenureEnds.hasPassed })
      else { return false }
      let isBarred = state.update { state in
        if state.phase == .held && state.spanningUses == 0 { state.phase = .barred }
        return state.phase == .barred
      }
      guard isBarred else { continue }
      if waitWhileWanted(by: Deadline(after: patience), for: { $0.uses == 0 }), claimIfUnused() {
        return true
      }
      state.update { if $0.phase == .barred { $0.phase = .held } }
      patience *= 2
    }
  }

  private func claimIfUnused() -> Bool {
    state.update { state in
      guard state.uses == 0, state.ending == nil, state.phase != .away else { return false }
      state.phase = .changing
      return true
    }
  }

  private func waitWhileWanted(by deadline: Deadline?, for isReady: (State) -> Bool) -> Bool {
    while deadline?.hasPassed != true, state.read({ $0.ending == nil }), file.isWanted {
      let slice = Deadline(after: Self.slice)
      if state.update(when: isReady, orAt: { _ in slice }, { isReady($0) }) { return true }
      state.read(\.holder)?.hurry()
    }
    return false
  }
}
