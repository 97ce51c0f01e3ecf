import CofferCore
import CofferSQL
import CofferSchema

/// What the engine asks of the layer above it, which knows the features and their tables.
package struct FeatureHooks: Sendable {
  /// Rows for a closed table can be queued elsewhere, and join it when it opens.
  package struct RowQueue: Sendable {
    /// The tables that rows are waiting for.
    package let waitingTables: @Sendable (VaultConnection) throws -> Set<Name>
    /// Moves the rows of open tables into them.
    package let merge: @Sendable (Scheduler) async throws -> Void
    /// Puts in a catalog, before it is signed, the public keys by which rows are queued.
    package let publishKeys: @Sendable (inout Catalog, VaultConnection) throws -> Void

    package init(
      waitingTables: @escaping @Sendable (VaultConnection) throws -> Set<Name>,
      merge: @escaping @Sendable (Scheduler) async throws -> Void,
      publishKeys: @escaping @Sendable (inout Catalog, VaultConnection) throws -> Void
    ) {
      self.waitingTables = waitingTables
      self.merge = merge
      self.publishKeys = publishKeys
    }
  }

  /// The tables that a user's SQL may not read.
  package let privateTables: Set<Name>
  /// Makes those tables in a new file, which is the connection's main one.
  package let createTables: @Sendable (Compartment, Connection) throws -> Void
  /// Called in the transaction of a change of schema. Throwing refuses the change.
  package let follow: @Sendable (SchemaChange, VaultConnection) throws -> Void
  package let rowQueue: RowQueue

  package init(
    privateTables: Set<Name>,
    createTables: @escaping @Sendable (Compartment, Connection) throws -> Void,
    follow: @escaping @Sendable (SchemaChange, VaultConnection) throws -> Void, rowQueue: RowQueue
  ) {
    self.privateTables = privateTables
    self.createTables = createTables
    self.follow = follow
    self.rowQueue = rowQueue
  }
}
