import CCofferShims
import CofferCore

extension CofferError {
  /// Work on a thread that must not wait has come to something slow. No user sees this: a worker runs it again.
  package static let wouldWait: CofferError = CofferError(.busy, "This thread must not wait.")
}

/// Runs `body` so that a statement which needs a page from the disk, or a function of the application's, throws
/// `wouldWait` instead. SQLite may then have rolled back.
package func withoutWaiting(_ body: () throws -> Void) throws {
  coffer_allow_waiting(false)
  defer { coffer_allow_waiting(true) }
  try body()
  guard !coffer_has_refused_to_wait() else { throw CofferError.wouldWait }
}
