/// What the engine asks of the layer above it, which knows the features and their tables.
struct FeatureHooks: Sendable {
  /// Rows for a closed table can be queued elsewhere, and join it when it opens.
  struct RowQueue: Sendable {
    /// The tables that rows are waiting for.
    let waitingTables: @Sendable (VaultConnection) throws -> Set<Name>
    /// Moves the rows of open tables into them.
    let merge: @Sendable (Scheduler) async throws -> Void
    /// Puts in a catalog, before it is signed, the public keys by which rows are queued.
    let publishKeys: @Sendable (inout Catalog, VaultConnection) throws -> Void
  }

  /// The tables that a user's SQL may not read.
  let privateTables: Set<Name>
  /// Makes those tables in a new file, which is the connection's main one.
  let createTables: @Sendable (Compartment, Connection) throws -> Void
  /// Called in the transaction of a change of schema. Throwing refuses the change.
  let follow: @Sendable (SchemaChange, VaultConnection) throws -> Void
  let rowQueue: RowQueue
}
