import CofferCore
import CofferSQL

/// Fetches a long result's next rows on another thread while the caller decodes the last ones.
final class ReadAhead: Sendable {
  private struct State {
    /// Filled, with whether more may follow.
    var ready: Queue<Result<(RowBatch, hasMore: Bool), any Error>> = Queue()
    var isWanted: Bool = true
    var isRunning: Bool = true
  }

  private static let depth: Int = 4
  private let state: Monitor<State> = Monitor(State())

  /// Nil if there is no thread to be had.
  init?(cursor: Int, in transaction: Transaction) {
    let isStarted = WorkerPool.detach { [state] in
      var goesOn = true
      while goesOn {
        var batch = RowBatch(valueCount: 8_192)
        let filled = Result { try transaction.fill(&batch, fromCursor: cursor) }
        state.update { [batch] in $0.ready.append(filled.map { (batch, $0) }) }
        // A failure has just been queued, and `next` throws it.
        goesOn =
          (try? filled.get()) == true
          && state.update(when: { $0.ready.count < Self.depth || !$0.isWanted }, { $0.isWanted })
      }
      state.update { $0.isRunning = false }
    }
    guard isStarted else { return nil }
  }

  func next() throws -> (RowBatch, hasMore: Bool) {
    try state.update(when: { !$0.ready.isEmpty }, { $0.ready.popFirst() })?.get() ?? (
      RowBatch(), false
    )
  }

  /// Returns once the thread has let go of the transaction.
  func stop() {
    state.update { $0.isWanted = false }
    state.update(when: { !$0.isRunning }, { _ in })
  }
}
