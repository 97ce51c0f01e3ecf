import CofferCore
import CofferSchema
import CofferStorage

/// The files that a change of schema needs.
extension Store {
  /// Files are made before the transaction begins: inside one, a new file cannot enter WAL mode. Each is
  /// added to `made`, also if a later one fails.
  func createMissingFiles(
    of compartments: Set<Compartment>, noting made: inout Set<Compartment>,
    _ lock: borrowing CommitLock.Shared
  ) throws {
    let layout = layout
    let listed = try layout.schema.get().catalog.compartments
    guard layout.isUnlocked else { throw CofferError.schemaNeedsUnlock }
    // Every file gets a copy of the catalog, so each must be open.
    if let closed = listed.first(where: { !layout.hasKey(for: $0) }) {
      throw CofferError.locked(closed)
    }
    for compartment in compartments.subtracting(listed) {
      try layout.withFile(compartment) { file in
        guard try !file.exists() else { return }
        try file.create { try settings.features.createTables(compartment, $0) }
        made.insert(compartment)
      }
    }
  }

  /// Call when a change of schema has ended, in its turn. It may have failed, been a dry run, or
  /// not needed every file that was made for it.
  func removeUnlistedFiles(among made: Set<Compartment>) {
    let layout = layout
    guard !committer.hasFailedCommit, let listed = try? layout.schema.get().catalog.compartments
    else { return }
    // A file that stays is empty, and the next change of schema that needs one takes it.
    for compartment in made.subtracting(listed) {
      try? directory.database(compartment).remove()
      try? directory.log(compartment).remove()
    }
  }
}
