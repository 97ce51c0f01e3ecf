import CofferCore

/// Keeps every process from checkpointing, so that a vault's database files stay as they are while
/// commits go on into their logs. The kernel frees it when its holder dies.
///
/// It is taken and tested only with the lease, so no checkpoint is under way as it is taken.
package final class Pin: Sendable {
  private let file: File

  /// Nil if another holder has it.
  package init?(_ directory: VaultDirectory) throws {
    file = try directory.pin.open(.updateOrCreate)
    guard try file.tryLock() else { return nil }
  }

  deinit { release() }

  package func release() { file.unlock() }

  package static let taken: CofferError = CofferError(
    .busy, "A backup or a verification of the vault is running.",
    hint: "Try again when it has finished.")

  /// In doubt it says yes: a checkpoint can always wait.
  package static func isTaken(in directory: VaultDirectory) -> Bool {
    do {
      guard let file = try directory.pin.openIfPresent() else { return false }
      defer { file.unlock() }
      return try !file.tryLock(shared: true)
    } catch {
      return true
    }
  }
}
