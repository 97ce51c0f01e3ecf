import CCofferShims

/// A commit to one file, which connections that have it as `published` do not see yet.
///
/// One thread has it at a time.
package final class FileCommit: @unchecked Sendable {
  private var commit: coffer_commit

  /// The one that `connection` has just made. No other may have begun.
  package init(to schema: String, on connection: Connection) {
    commit =
      connection.handle.map { coffer_commit_capture(UnsafeMutableRawPointer($0), schema) }
      ?? coffer_commit()
  }

  deinit { abandon() }

  /// Commits are published in their order.
  package func publish() {
    coffer_commit_publish(&commit)
    abandon()
  }

  /// Until this or `publish`, the file counts as open.
  package func abandon() { coffer_commit_release(&commit) }
}
