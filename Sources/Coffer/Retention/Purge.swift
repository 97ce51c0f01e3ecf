import FoundationEssentials

/// Has each stored feature delete what has expired, and then removes the traces.
struct Purge: Sendable {
  let scheduler: Scheduler
  let now: Date
  /// This process among those that have the vault open.
  let processName: String

  func run() async throws -> [PurgeResult] {
    let catalog = try await scheduler.catalog()
    var pass = PurgePass(scheduler: scheduler, catalog: catalog, now: now, processName: processName)
    var failure: (any Error)?
    for feature in Vault.storedFeatures where failure == nil {
      do { pass.results = Self.merge(try await feature.purge(pass), into: pass.results) } catch {
        failure = error
      }
    }

    let purged = pass.results.filter { $0.deleted > 0 }
    for result in purged {
      await scheduler.workers.perform { [store = scheduler.store] in
        let record = {
          store.audit.recordOrNotify(.purge, table: result.name, count: result.deleted)
        }
        // With no lease to be had, the entry waits in memory.
        do { try store.lease.withClaim(record) } catch { record() }
      }
    }
    await scheduler.emptyLogs(of: pass.written.read { $0 })
    if let failure { throw failure }
    return pass.results.sorted { $0.name < $1.name }
  }

  /// A look on a reader, which holds up no writer. Mostly there is nothing to do. If the
  /// look fails, so will the purge, which says why.
  func mayFindAnything() async -> Bool {
    let found = try? await scheduler.runLongRead { transaction in
      try transaction.withConnection { connection in
        try Vault.storedFeatures.contains { try $0.mayHaveExpiredData(at: now, on: connection) }
      }
    }
    return found ?? true
  }

  /// Two features may keep rows of one table, which then has one result.
  private static func merge(_ new: [PurgeResult], into earlier: [PurgeResult]) -> [PurgeResult] {
    var results = earlier
    let places = Dictionary(zip(earlier.map(\.name), 0...)) { first, _ in first }
    for result in new {
      guard let index = places[result.name] else {
        results.append(result)
        continue
      }
      results[index].deleted += result.deleted
      results[index].unreadable += result.unreadable
      results[index].referenced += result.referenced
      results[index].failure = results[index].failure ?? result.failure
    }
    return results
  }
}
