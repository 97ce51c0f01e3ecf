import Foundation
import TestSupport

/// The vault that a process's tasks share, and the model of its lock state.
///
/// Tasks lock, unlock and reopen it at the same time, so the model has the states that it may be in. A
/// call is judged by all those that were possible while it ran.
final class SharedVault: Sendable {
  private struct State {
    var vault: Vault
    /// The possible states, each time that they changed.
    var history: [Set<LockState>] = [[.beforeFirstUnlock]]
    var transitionsUnderWay = 0
    var haveOverlapped = false
    var isReopening = false
  }

  static let passphrases = [Fixture.passphraseText, Fixture.passphraseText + " anew"]

  let directory: String
  let configuration: Vault.Configuration
  private let state: Monitor<State>

  init(in directory: String, configuration: Vault.Configuration) async throws {
    self.directory = directory
    self.configuration = configuration
    let vault = try await Vault.open(
      at: directory + "/vault", unlockingWith: nil, configuration: configuration)
    state = Monitor(State(vault: vault), rank: .caller)
  }

  var vault: Vault { state.read(\.vault) }

  /// Returns what gives the states that have been possible since.
  func watch() -> @Sendable () -> Set<LockState> {
    let start = state.read { $0.history.count - 1 }
    return { [state] in state.read { Set($0.history[start...].joined()) } }
  }

  /// Tries each passphrase in turn, since another task may be changing it.
  static func withPassphrase<T>(_ body: (Passphrase) async throws -> T) async throws -> T {
    for attempt in 0..<12 {
      do {
        return try await body(Passphrase(passphrases[attempt % 2]))
      } catch let error as CofferError where error.code == .wrongPassphrase {}
    }
    throw Violation("Neither passphrase opens the vault.")
  }

  func lock(by lock: (Vault) async throws -> Void) async throws {
    try await transition(through: [.locked], leading: { $0 == .unlocked ? .locked : $0 }, lock)
  }

  func unlock(by unlock: (Vault) async throws -> Void) async throws {
    try await transition(through: [.unlocked], leading: { _ in .unlocked }, unlock)
  }

  func unlock() async throws {
    try await unlock { vault in try await Self.withPassphrase { try await vault.unlock($0) } }
  }

  func reopen() async throws {
    guard state.update({ !exchange(&$0.isReopening, with: true) }) else { return }
    defer { state.update { $0.isReopening = false } }
    let restarted = { (_: LockState) in LockState.beforeFirstUnlock }
    try await transition(through: [.closed, .beforeFirstUnlock], leading: restarted) { old in
      await old.close()
      let new = try await Vault.open(at: old.path, unlockingWith: nil, configuration: configuration)
      state.update { $0.vault = new }
    }
  }

  private func transition(
    through states: Set<LockState>, leading next: (LockState) -> LockState,
    _ body: (Vault) async throws -> Void
  ) async throws {
    let (vault, before) = state.update { state in
      state.haveOverlapped = state.transitionsUnderWay > 0
      state.transitionsUnderWay += 1
      state.history.append(state.history.last!.union(states))
      return (state.vault, state.vault.lockState)
    }
    var failure: (any Error)?
    do { try await body(vault) } catch { failure = error }
    try state.update { state in
      state.transitionsUnderWay -= 1
      guard state.transitionsUnderWay == 0 else { return }
      let found = state.vault.lockState
      state.history.append([found])
      guard !state.haveOverlapped, failure == nil, found != next(before) else { return }
      throw Violation("The vault went from \(before) to \(found).")
    }
    if let failure { throw failure }
  }
}

extension LockState {
  func hasOpen(_ protection: ProtectionClass) -> Bool {
    switch self {
    case .unlocked: true
    case .locked: protection == .none || protection == .untilFirstUnlock
    case .beforeFirstUnlock: protection == .none
    case .closed: false
    }
  }
}
