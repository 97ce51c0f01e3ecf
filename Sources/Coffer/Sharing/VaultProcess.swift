/// A running process that has a vault open, as it stood when it last answered.
///
/// ```swift
/// for process in try await VaultProcess.all(at: "vault") { try await process.lock() }
/// ```
///
/// Only the vault's owner and root can ask. None of this needs a key, or waits for the lease.
public struct VaultProcess: Sendable {
  /// A lock may wait out a grace period, and an unlock a key derivation and the lease.
  private static let patience: Duration = .seconds(120)

  /// Its process id; 0 if it runs in another PID namespace.
  public let id: Int32
  /// The name of its executable; nil if it does not answer, as when it is stopped.
  public let name: String?
  /// Whether it is locked; nil if it does not answer.
  public let lockState: LockState?
  /// How many holds it has. While locked, they keep `complete-unless-open` keys in its memory.
  public let holdCount: Int
  /// Whether it is the one that has the vault's files open.
  public let hasLease: Bool

  private let directory: VaultDirectory
  let socket: String

  /// The processes that have the vault at `path` open, this one too.
  public static func all(at path: String) async throws -> [VaultProcess] {
    try await WorkerPool().run {
      let directory = try VaultDirectory(path)
      try directory.requireVault()
      return try all(in: directory, but: nil)
    }
  }

  /// Locks it, and returns once its keys are wiped.
  @discardableResult
  public func lock() async throws -> VaultProcess { try await send(ControlRequest(.lock)) }

  /// Unlocks it. The passphrase, which is nil in a vault that has none, goes over its socket.
  @discardableResult
  public func unlock(_ passphrase: Passphrase?) async throws -> VaultProcess {
    try await send(ControlRequest(.unlock, secret: passphrase?.bytes))
  }

  static func all(in directory: VaultDirectory, but own: String?) throws -> [VaultProcess] {
    try directory.sockets().filter { $0 != own }.compactMap { socket in
      guard let client = try ControlClient(socket, in: directory, timeout: ControlClient.promptness)
      else { return nil }
      let reply = try? client.ask(ControlRequest(.status))
      guard reply != nil || directory.isLive(socket: socket) else { return nil }
      return VaultProcess(client.peer.process, reply, socket: socket, in: directory)
    }.sorted { $0.id < $1.id }
  }

  private init(_ id: Int32, _ reply: ControlReply?, socket: String, in directory: VaultDirectory) {
    (self.id, self.socket, self.directory) = (id, socket, directory)
    (name, lockState) = (reply?.name, reply.flatMap { LockState(rawValue: $0.state) })
    (holdCount, hasLease) = (reply?.holds ?? 0, reply?.hasLease ?? false)
  }

  /// A process that has ended meanwhile counts as closed. One that was not answering gets the
  /// request all the same, and carries it out when it wakes.
  func send(_ request: ControlRequest) async throws -> VaultProcess {
    try await WorkerPool().run {
      try locating("Process \(id)") {
        let timeout = lockState == nil ? ControlClient.promptness : Self.patience
        let reply = try ControlClient(socket, in: directory, timeout: timeout)?.ask(request)
        guard reply != nil || !directory.isLive(socket: socket) else {
          throw CofferError(.busy, "It did not take the request.", hint: "Try again.")
        }
        let ended = ControlReply(
          name: name ?? "", state: LockState.closed.rawValue, holds: 0, hasLease: false)
        return VaultProcess(id, reply ?? ended, socket: socket, in: directory)
      }
    }
  }
}

extension Vault {
  /// The other processes that have this vault open.
  public func otherProcesses() async throws -> [VaultProcess] {
    try await scheduler.workers.run { [directory = store.layout.directory, own = tenant.name] in
      try VaultProcess.all(in: directory, but: own)
    }
  }
}
