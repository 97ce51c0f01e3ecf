import Glibc
import Synchronization

/// Locks when the process receives a POSIX signal.
///
/// ```swift
/// try vault.follow(SignalLockSource(lock: SIGUSR1))
/// ```
///
/// The signals stay handled for the rest of the process's life, so a late one does not end it.
public struct SignalLockSource: LockSource {
  private let lock: Int32
  private let unlock: Int32?

  /// On the `unlock` signal, if there is one, the vault asks its passphrase provider.
  public init(lock: Int32, unlock: Int32? = nil) {
    self.lock = lock
    self.unlock = unlock
  }

  /// Called by `Vault.follow(_:)`. Throws for a signal that cannot be handled.
  public func connect(to receiver: LockReceiver) throws -> Subscription {
    guard lock != unlock else {
      throw CofferError(.misuse, "One signal cannot both lock and unlock.")
    }
    for number in [lock, unlock].compactMap({ $0 }) {
      try SignalForwarder.shared.get().handle(number)
    }
    return try SignalForwarder.shared.get().listeners.add { [lock, unlock] number in
      if number == lock { receiver.requestLock() }
      if number == unlock { receiver.requestUnlock() }
    }
  }
}

/// A handler may do next to nothing, so it writes the signal's number to a socket, and a thread
/// passes that on.
private final class SignalForwarder: Sendable {
  static let shared: Result<SignalForwarder, any Error> = Result { try SignalForwarder() }

  let listeners: Registry<@Sendable (Int32) -> Void> = Registry()

  private init() throws {
    var ends: [Int32] = [-1, -1]
    guard socketpair(AF_UNIX, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue), 0, &ends) == 0
    else {
      throw CofferError(.io, "Cannot listen for signals: \(String(cString: strerror(errno))).")
    }
    forwardingDescriptor.store(ends[1], ordering: .releasing)
    WorkerPool().submit { [listeners, incoming = ends[0]] in
      var number: UInt8 = 0
      while case let count = read(incoming, &number, 1), count == 1 || errno == EINTR {
        for listener in listeners.values where count == 1 { listener(Int32(number)) }
      }
    }
  }

  func handle(_ number: Int32) throws {
    var action = sigaction()
    action.sa_flags = SA_RESTART
    action.__sigaction_handler.sa_handler = { number in
      let saved = errno
      var byte = UInt8(truncatingIfNeeded: number)
      send(forwardingDescriptor.load(ordering: .acquiring), &byte, 1, Int32(MSG_DONTWAIT))
      errno = saved
    }
    guard sigaction(number, &action, nil) == 0 else {
      throw CofferError(.misuse, "Signal \(number) cannot be handled.")
    }
  }
}

private let forwardingDescriptor: Atomic<Int32> = Atomic(-1)
