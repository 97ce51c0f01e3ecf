import FoundationEssentials

/// One process's ownership of a vault. The kernel ends it when the process dies.
final class Lease: Sendable {
  private let file: File

  init(_ directory: VaultDirectory, wait: Duration) throws {
    let file = try File(directory.lease, .updateOrCreate)
    let deadline = Deadline(after: wait)
    while try !file.tryLock() {
      guard !deadline.hasPassed else {
        throw CofferError(
          .busy, "The vault is in use by \(Self.holder(in: file)).",
          hint: "Try again when it has closed the vault.")
      }
      pause(for: .milliseconds(.random(in: 5...25)))
    }
    self.file = file
    // The name is a courtesy. A full disk must not keep anyone from reading.
    let process = ProcessInfo.processInfo
    let name = Array("process \(process.processIdentifier) (\(process.processName))\n".utf8)
    try? file.write(name)
    try? file.truncate(to: name.count)
  }

  /// Explicit, since a child process may briefly share the descriptor.
  func release() { file.unlock() }

  deinit { release() }

  private static func holder(in file: File) -> String {
    let line = ((try? file.read(128, at: 0)) ?? []).prefix { $0 >= 32 && $0 < 127 }
    return line.isEmpty ? "another process" : String(decoding: line, as: UTF8.self)
  }
}
