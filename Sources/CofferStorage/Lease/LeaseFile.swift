import CofferCore
import FoundationEssentials

/// The lock that says which process may touch a vault's files. The kernel frees it when that
/// process dies.
///
/// Whoever waits for it first locks the directory itself. A process that has just let go must pass
/// through that queue too, so it cannot take the lease back before its turn.
package final class LeaseFile: Sendable {
  /// How often a holder is asked again, and how long a stopped process can block the queue.
  private static let reminder: Duration = .milliseconds(200)
  /// The first reminders come sooner: a process that has only just taken the lease does not hear a request.
  private static let firstReminder: Duration = .milliseconds(8)

  private let directory: VaultDirectory
  private let file: File

  package init(_ directory: VaultDirectory) throws {
    self.directory = directory
    file = try directory.lease.open(.updateOrCreate)
  }

  /// For whoever must write nothing. Nil if there is no such file, and so no process that has the vault open.
  package init?(withoutWriting directory: VaultDirectory) throws {
    guard let file = try directory.lease.openIfPresent() else { return nil }
    self.directory = directory
    self.file = file
  }

  deinit { release() }

  /// Asks the holder to hand over, and waits for that. `check` can end the wait by throwing.
  package func take(by deadline: Deadline?, check: () throws -> Void = {}) throws {
    let queue = try directory.handle.lockable()
    defer { queue.unlock() }
    let mayJumpQueue = Deadline(after: Self.reminder)
    var isFirst = false
    var nextRequest = Deadline(after: .zero)
    var interval = Self.firstReminder
    while true {
      isFirst = try isFirst || queue.tryLock()
      if isFirst || mayJumpQueue.hasPassed {
        if try file.tryLock() { return sign() }
        if nextRequest.hasPassed {
          ControlClient.tellAll(ControlRequest(.handOver), in: directory)
          nextRequest = Deadline(after: interval)
          interval = min(interval * 1.5, Self.reminder)
        }
      }
      guard deadline?.hasPassed != true else {
        throw CofferError(
          .busy,
          "The vault is in use by \(Self.signature(in: file)), which has not handed it over.",
          hint:
            "It is in a long transaction, or stopped. Try again, or wait longer with \(either(swift: "`configuration.leaseTimeout`", command: "--wait"))."
        )
      }
      try check()
      // While the first in the queue sleeps, a lease that is free serves nobody.
      pause(
        for: .microseconds(.random(in: 500...(isFirst && !mayJumpQueue.hasPassed ? 700 : 4_000))))
    }
  }

  /// Explicit, since a child process may briefly share the descriptor.
  package func release() { file.unlock() }

  /// Whether another process is waiting.
  var isWanted: Bool {
    guard let queue = try? directory.handle.lockable() else { return false }
    defer { queue.unlock() }
    return (try? queue.tryLock()) == false
  }

  /// False once the file has been removed or replaced: its lock then keeps nobody out.
  var isInForce: Bool { directory.lease.leads(to: file) }

  /// False once the vault has been removed, moved or replaced.
  package var isInPlace: Bool { directory.handle.isAtItsPath && isInForce }

  /// Call once it is taken: during the wait, the vault may have been wiped, and another put in its place.
  package func requireInPlace() throws {
    try directory.requireNotWiped()
    guard isInPlace else { throw CofferError.vaultIsGone }
  }

  /// Who has the lease of `directory`; nil if nobody does.
  package static func holder(in directory: VaultDirectory) throws -> String? {
    guard let file = try directory.lease.openIfPresent() else { return nil }
    defer { file.unlock() }
    return try file.tryLock(shared: true) ? nil : signature(in: file)
  }

  /// The name is a courtesy. A full disk must not keep anyone from reading.
  private func sign() {
    let process = ProcessInfo.processInfo
    let name = Array("process \(process.processIdentifier) (\(process.processName))\n".utf8)
    try? file.write(name)
    try? file.truncate(to: name.count)
  }

  private static func signature(in file: File) -> String {
    let line = ((try? file.read(128, at: 0)) ?? []).prefix { $0 >= 32 && $0 < 127 }
    return line.isEmpty ? "another process" : String(decoding: line, as: UTF8.self)
  }
}

extension VaultDirectory {
  /// Makes the directory if need be, takes its lease, and clears what an interrupted attempt left.
  package static func beginCreation(at path: String, leaseWait: Duration) throws -> (
    VaultDirectory, LeaseFile
  ) {
    let directory = try VaultDirectory(making: path)
    let lease = try LeaseFile(directory)
    try lease.take(by: Deadline(after: leaseWait))
    try lease.requireInPlace()
    try directory.beginCreation()
    return (directory, lease)
  }
}
