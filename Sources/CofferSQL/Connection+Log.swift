import CCofferShims
import CSQLCipher
import CofferCore

/// A file's write-ahead log.
extension Connection {
  package struct LogLength {
    /// How many committed frames it has.
    package let frames: Int
    /// How many of those are not in the database yet.
    package let uncopied: Int
  }

  package enum Checkpoint {
    /// As much as no reader is in the way of.
    case passive
    /// All, and the next commit begins the log again. Writing over it is quicker than growing a new one.
    case restarting
    /// All, and nothing of the log is left.
    case truncating
  }

  /// Copies the log into the database, and returns whether it did all that `kind` says. This never waits.
  @discardableResult
  package func checkpoint(_ schema: String, _ kind: Checkpoint) throws -> Bool {
    var frames: Int32 = 0
    let mode =
      switch kind {
      case .passive: SQLITE_CHECKPOINT_PASSIVE
      case .restarting: SQLITE_CHECKPOINT_RESTART
      case .truncating: SQLITE_CHECKPOINT_TRUNCATE
      }
    sqlite3_busy_timeout(try openHandle(), 0)
    defer { sqlite3_busy_timeout(handle, Self.busyMilliseconds) }
    let status = holdingOffExit { sqlite3_wal_checkpoint_v2(handle, schema, mode, &frames, nil) }
    if status & 0xFF == SQLITE_BUSY { return false }
    try check(status)
    guard frames >= 0 else { throw CofferError(.damaged, "The file has no write-ahead log.") }
    return kind != .truncating || frames == 0
  }

  /// Where the log ends. The file has been read on this connection, and no other is writing.
  package func logMark(of schema: String) throws -> (salt: [UInt8], frames: UInt32) {
    var salt = [UInt8](repeating: 0, count: 8)
    var frames = UInt32(0)
    guard coffer_log_mark(UnsafeMutableRawPointer(try openHandle()), schema, &salt, &frames) else {
      throw Self.noLogIndex
    }
    return (salt, frames)
  }

  /// The file has been read on this connection.
  package func logLength(of schema: String) throws -> LogLength {
    var frames = UInt32(0)
    var copied = UInt32(0)
    guard coffer_log_length(UnsafeMutableRawPointer(try openHandle()), schema, &frames, &copied)
    else { throw Self.noLogIndex }
    return LogLength(frames: Int(frames), uncopied: max(0, Int(frames) - Int(copied)))
  }

  private static let noLogIndex: CofferError = CofferError(
    .io, "The index of a write-ahead log cannot be read.")
}
