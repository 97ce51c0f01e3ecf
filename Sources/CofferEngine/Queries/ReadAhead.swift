import CofferCore
import CofferSQL

/// Fetches a long result's next rows on another thread while the caller decodes the last ones.
final class ReadAhead: Sendable {
  private struct State {
    /// Filled, with whether more may follow.
    var ready: Queue<Result<(RowBatch, hasMore: Bool), any Error>> = Queue()
    /// Drained, to be filled again. Freeing one would have the C library sweep its heap.
    var spare: [RowBatch] = []
    var isWanted: Bool = true
    var isRunning: Bool = true

    var hasReady: Bool { !ready.isEmpty }
  }

  private static let depth: Int = 4
  private static let valueCount: Int = 8_192
  private let state: Monitor<State> = Monitor(State())

  /// Nil if there is no thread to be had.
  init?(cursor: Int, in transaction: Transaction) {
    let isStarted = WorkerPool.detach { [state] in
      var goesOn = true
      while goesOn {
        var batch =
          state.update(waking: .nobody) { $0.spare.popLast() }
          ?? RowBatch(valueCount: Self.valueCount)
        let filled = Result { try transaction.fill(&batch, fromCursor: cursor) }
        state.update { $0.ready.append(filled.map { (exchange(&batch, with: RowBatch()), $0) }) }
        // A failure has just been queued, and `next` throws it.
        goesOn =
          (try? filled.get()) == true
          && state.update(when: { $0.ready.count < Self.depth || !$0.isWanted }, { $0.isWanted })
      }
      state.update { $0.isRunning = false }
    }
    guard isStarted else { return nil }
  }

  /// Puts the next rows in the place of `batch`, which is drained. Returns whether there may be more.
  func refill(_ batch: inout RowBatch) throws -> Bool {
    let next = state.update(when: \.hasReady) { state in
      if batch.valueCount == Self.valueCount {
        state.spare.append(exchange(&batch, with: RowBatch()))
      }
      return state.ready.popFirst()
    }
    guard let (filled, hasMore) = try next?.get() else { return false }
    batch = filled
    return hasMore
  }

  /// Returns once the thread has let go of the transaction.
  func stop() {
    state.update { $0.isWanted = false }
    state.update(when: { !$0.isRunning }, { _ in })
  }
}
