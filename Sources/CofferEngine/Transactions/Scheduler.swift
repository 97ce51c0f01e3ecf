import CofferCore
import CofferSchema
import CofferStorage

/// Runs closures as transactions: one writer and a few readers at a time.
package final class Scheduler: Sendable {
  package let workers: WorkerPool = WorkerPool()
  package let store: Store
  private let directory: Directory.Identity
  let readers: TransactionQueue
  let writer: TransactionQueue = TransactionQueue(capacity: 1)
  private let reads: JobBatcher
  private let writes: JobBatcher
  /// Waits for commits to reach the disk, so that a writer's thread can go on to the next.
  let acknowledger: WorkerPool = WorkerPool(limit: 1)

  /// The compartments whose logs are being shortened in the background.
  let shortening: Monitor<Set<Compartment>> = Monitor([])
  /// Called, on its thread, after a transaction that used highly sensitive data has ended.
  package let didUseHighlySensitiveData: SetOnce<@Sendable () -> Void> = SetOnce()

  package init(_ store: Store) {
    self.store = store
    directory = store.directory.handle.identity
    reads = JobBatcher(workers)
    writes = JobBatcher(workers)
    readers = TransactionQueue(capacity: max(1, store.settings.maximumReaders))
    store.committer.checkpointer.didFallBehind.set { [weak self] in self?.shortenLog(of: $0) }
  }

  /// Runs `body` on the calling thread. A read that is `skippingQueue` does not count among the readers.
  package func runBlocking<T>(
    _ kind: Transaction.Kind, isUnderHold: Bool = false, skippingQueue: Bool = false,
    _ body: (Transaction) throws -> T
  ) throws -> T {
    // Each generic call that cannot be specialised costs a read about 1%.
    var value: T?
    try runOnThisThread(kind, isUnderHold: isUnderHold, skippingQueue: skippingQueue) {
      value = try body($0)
    }
    return result(from: &value)
  }

  package func runOnThisThread(
    _ kind: Transaction.Kind, isUnderHold: Bool, skippingQueue: Bool,
    _ body: (Transaction) throws -> Void
  ) throws {
    try Nesting.entering(directory, writes: !kind.isRead) {
      // Whoever has the readers' turns, or the lease, may be waiting for the outer transaction.
      let isNested = Nesting.isInsideATransaction
      let transaction = Transaction(
        kind, isUnderHold: isUnderHold, store: store,
        queue: (isNested || skippingQueue) && kind.isRead
          ? TransactionQueue(capacity: 1) : queue(for: kind),
        leaseWait: isNested ? store.settings.handOverTimeout ?? store.settings.leaseTimeout : nil)
      if !transaction.queue.enterAtOnce() {
        transaction.waitingSince = .now
        transaction.queue.enter(ObjectIdentifier(transaction))
      }
      do {
        try run(transaction, countsAsActivity: true, body)
      } catch {
        try transaction.awaitDurability()
        throw error
      }
      try transaction.awaitDurability()
      if let traces = transaction.traces { removeOnThisThread(traces, isUnderHold: isUnderHold) }
    }
  }

  /// Runs `body` on a worker thread. Cancelling the task rolls it back.
  ///
  /// Work that no user asked for passes false for `countsAsActivity`, so that it neither closes highly
  /// sensitive data nor keeps it open, and is not in the metrics.
  package func run<T: Sendable>(
    _ kind: Transaction.Kind, countsAsActivity: Bool = true, isUnderHold: Bool = false,
    _ body: @escaping @Sendable (Transaction) throws -> T
  ) async throws -> T {
    let box = ResultBox<T>()
    try await runOnWorker(kind, countsAsActivity: countsAsActivity, isUnderHold: isUnderHold) {
      box.value = try body($0)
    }
    return result(from: &box.value)
  }

  package func runOnWorker(
    _ kind: Transaction.Kind, countsAsActivity: Bool, isUnderHold: Bool,
    _ body: @escaping @Sendable (Transaction) throws -> Void
  ) async throws {
    try Task.checkCancellation()
    let transaction = Transaction(
      kind, isUnderHold: isUnderHold, store: store, queue: queue(for: kind))
    let id = ObjectIdentifier(transaction)
    let queue = transaction.queue
    try await withTaskCancellationHandler {
      let outcome: Result<Void, any Error> = await awaitCallback { finish in
        let job: JobBatcher.Job = { [self] in
          let outcome = Result {
            try transaction.acting.run {
              try run(transaction, countsAsActivity: countsAsActivity, body)
            }
          }
          guard transaction.awaitsSync else { return { finish(outcome) } }
          return { [self] in
            acknowledger.submit {
              finish(Result { try transaction.awaitDurability() }.flatMap { outcome })
            }
          }
        }
        let batcher = kind.isRead ? reads : writes
        guard !queue.enterAtOnce() else { return batcher.submit(job) }
        transaction.waitingSince = .now
        queue.enter(id) { isAdmitted in
          if isAdmitted {
            batcher.submit(job)
          } else {
            finish(.failure(CancellationError()))
          }
        }
        if transaction.isCancelled { queue.withdraw(id) }
      }
      try outcome.get()
    } onCancel: {
      transaction.cancel()
      queue.withdraw(id)
    }
    if let traces = transaction.traces { await remove(traces, isUnderHold: isUnderHold) }
  }

  /// The catalog as it is now, whichever process changed it last.
  package func catalog() async throws -> Catalog {
    try await store.lease.withoutHandOver { try store.layout.schema.get().catalog }
  }

  private func run(
    _ transaction: Transaction, countsAsActivity: Bool, _ body: (Transaction) throws -> Void
  ) throws {
    defer {
      if countsAsActivity {
        (transaction.kind.isRead ? store.reads : store.writes).count(waited: transaction.wait)
      }
      if countsAsActivity, transaction.usedHighlySensitiveData {
        didUseHighlySensitiveData.value?()
      }
    }
    try Nesting.inside(directory, writes: !transaction.kind.isRead) {
      try transaction.run(body)
    }
  }

  private func queue(for kind: Transaction.Kind) -> TransactionQueue {
    kind.isRead ? readers : writer
  }
}
