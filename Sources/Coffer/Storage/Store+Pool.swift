/// Choosing among the idle connections.
extension Store.State {
  func readerRole(for sql: String?) -> VaultConnection.Role {
    guard let sql, layout.hasClosingFiles else { return .fullReader }
    return fullReaderStatements.contains(sql) ? .fullReader : .partialReader
  }

  func isHeld(_ role: VaultConnection.Role, for transaction: Transaction) -> Bool {
    transaction.isHeld && (role == .partialReader || !layout.heldKeys.isEmpty)
  }

  /// The one that was used last, and so has the warmest cache. Coffer's own reads look at a
  /// connection's temporary objects and settings, and so do not borrow a writer.
  func indexOfIdle(
    _ role: VaultConnection.Role, for transaction: Transaction, borrowingWriter: Bool
  ) -> Int? {
    let isHeld = isHeld(role, for: transaction)
    return idle.lastIndex {
      let fits =
        $0.canWrite ? role == .writer || role == .fullReader && borrowingWriter : $0.role == role
      return fits && $0.isHeld == isHeld && $0.layout === layout
    }
  }

  /// Returns false if it cannot be used again.
  mutating func keep(_ connection: VaultConnection) -> Bool {
    if connection.snapshotEpoch != epoch { connection.rollBack() }
    guard connection.isReusable, connection.layout === layout else { return false }
    idle.append(connection)
    return true
  }
}

/// The SQL that has turned out to need a full reader. It keeps hashes, since SQL may hold values.
struct FullReaderStatements {
  private var hashes: Set<Int> = []

  func contains(_ sql: String) -> Bool { hashes.contains(ExactText(sql).hashValue) }

  mutating func insert(_ sql: String) {
    if hashes.count > 4_096 { hashes = [] }
    hashes.insert(ExactText(sql).hashValue)
  }
}
