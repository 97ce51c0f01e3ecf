import Synchronization

/// Keeps the `complete-unless-open` class open through a lock, for its own transactions alone.
///
/// ```swift
/// try await vault.withHold { hold in
///   for await reading in sensor {
///     try await hold.write { try $0.insert(reading, into: "readings") }
///   }
/// }
/// ```
///
/// To everyone else the class closes with the lock. Its keys are wiped when the last hold ends,
/// which dropping a hold also does.
public final class Hold: Sendable {
  let vault: Vault
  private let isLive: Atomic<Bool> = Atomic(true)

  fileprivate init(_ vault: Vault) throws {
    try vault.store.takeHold()
    self.vault = vault
  }

  deinit { drop() }

  /// Ends the hold. If it is the last, and the vault is locked, this returns when the keys are wiped.
  public func release() async {
    await vault.scheduler.workers.perform(drop)
    await vault.lifecycle.settle()
  }

  /// As `Vault.read(_:)`.
  public func read<T: Sendable>(_ body: @escaping @Sendable (Reader) throws -> T) async throws -> T
  {
    try await run(.read) { try body(Reader($0)) }
  }

  /// As `Vault.write(_:)`.
  @discardableResult
  public func write<T: Sendable>(_ body: @escaping @Sendable (Writer) throws -> T) async throws -> T
  {
    try await run(.write) { try body(Writer($0)) }
  }

  /// As `Vault.read(_:)`, on the calling thread.
  public func read<T>(_ body: (Reader) throws -> T) throws -> T {
    try runBlocking(.read) { try body(Reader($0)) }
  }

  /// As `Vault.write(_:)`, on the calling thread.
  @discardableResult
  public func write<T>(_ body: (Writer) throws -> T) throws -> T {
    try runBlocking(.write) { try body(Writer($0)) }
  }

  func run<T: Sendable>(
    _ kind: Transaction.Kind, countsAsActivity: Bool = true,
    _ body: @escaping @Sendable (Transaction) throws -> T
  ) async throws -> T {
    try await whileLive {
      try await $0.run(kind, countsAsActivity: countsAsActivity, isUnderHold: true, body)
    }
  }

  func whileLive<T>(_ body: (Scheduler) async throws -> T) async throws -> T {
    defer { withExtendedLifetime(self) {} }
    try requireLive()
    return try await body(vault.scheduler)
  }

  private func runBlocking<T>(_ kind: Transaction.Kind, _ body: (Transaction) throws -> T) throws
    -> T
  {
    try requireLive()
    return try withExtendedLifetime(self) {
      try vault.scheduler.runBlocking(kind, isUnderHold: true, body)
    }
  }

  private func requireLive() throws {
    guard isLive.load(ordering: .acquiring) else {
      throw CofferError(.misuse, "A hold was used after its release.")
    }
  }

  @Sendable private func drop() {
    guard isLive.exchange(false, ordering: .acquiringAndReleasing) else { return }
    vault.lifecycle.releaseHold()
  }
}

extension Vault {
  /// Takes a hold. The vault must be unlocked; a will-close hook is still in time.
  public func hold() throws -> Hold { try Hold(self) }

  /// Runs `body` with a hold, and releases it.
  public func withHold<T>(
    isolation: isolated (any Actor)? = #isolation, _ body: (Hold) async throws -> T
  ) async throws -> T {
    let hold = try hold()
    do {
      let result = try await body(hold)
      await hold.release()
      return result
    } catch {
      await hold.release()
      throw error
    }
  }
}
