import CofferCore
import CofferSQL

/// Giving a read a connection with a snapshot of all that is published. That never waits for a commit.
extension Store {
  /// About what it costs to hand a read to a worker.
  private static let longestSpin: Duration = .microseconds(25)

  func checkOutReader(for transaction: any TransactionHandle, firstStatement sql: String?) throws
    -> VaultConnection
  {
    if let kept = pool.resumeSnapshot(for: transaction, firstStatement: sql) { return kept }
    guard !transaction.isBrief else {
      return try checkOutAtOnce(for: transaction, firstStatement: sql)
    }
    return try committer.whenNoCommitHasFailed(besideCommit: true) {
      try pool.beginRead(for: transaction, firstStatement: sql, $0)
    }
  }

  /// Often only one connection has all the pages that are wanted. If another brief read has it, it is soon free.
  private func checkOutAtOnce(for transaction: any TransactionHandle, firstStatement sql: String?)
    throws
    -> VaultConnection
  {
    let deadline = Deadline(after: Self.longestSpin)
    while true {
      let isWorthWaiting = pool.hasBriefRead
      let idle = try commitLock.snapshotIfFree { lock in
        committer.hasFailedCommit
          ? nil : try pool.beginReadAtOnce(for: transaction, firstStatement: sql, lock)
      }
      if let idle { return idle }
      guard isWorthWaiting, !deadline.hasPassed else { throw CofferError.wouldWait }
      yieldProcessor()
      if let kept = pool.resumeSnapshot(for: transaction, firstStatement: sql) { return kept }
    }
  }
}
