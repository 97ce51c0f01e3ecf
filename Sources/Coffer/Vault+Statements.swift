/// One statement as a transaction of its own, with no closure.
///
/// ```swift
/// let cents = try await vault.fetchOne(Int.self, "SELECT cents FROM orders WHERE id = \(order)")
/// try await vault.execute("UPDATE orders SET is_paid = 1 WHERE id = \(order)")
/// ```
///
/// A fetch that is quick, and whose pages are cached, runs on the caller's thread. Any other moves to a worker, so
/// the caller's thread never waits for a disk, a lock or another process.
extension Vault {
  /// As `Reader.fetchOne(_:)`, in a read of its own.
  public func fetchOne(_ sql: SQL) async throws -> Row? {
    defer { withExtendedLifetime(self) {} }
    return try await scheduler.fetchOne(sql, isUnderHold: false)
  }

  /// As `Reader.fetchOne(_:_:)`, in a read of its own.
  public func fetchOne<T: Decodable>(_ type: T.Type, _ sql: SQL) async throws -> T? {
    try await fetchOne(sql)?.decodeUnlessNull(type)
  }

  /// As `Reader.fetchAll(_:)`, in a read of its own.
  public func fetchAll(_ sql: SQL) async throws -> [Row] {
    defer { withExtendedLifetime(self) {} }
    return try await scheduler.fetchAll(sql, isUnderHold: false)
  }

  /// As `Reader.fetchAll(_:_:)`, in a read of its own.
  public func fetchAll<T: Decodable & Sendable>(_ type: T.Type, _ sql: SQL) async throws -> [T] {
    defer { withExtendedLifetime(self) {} }
    return try await scheduler.fetchAll(type, sql, isUnderHold: false)
  }

  /// As `Writer.execute(_:)`, in a write of its own. Returns how many rows the last statement changed.
  @discardableResult
  public func execute(_ sql: SQL) async throws -> Int {
    try await write { db in
      try db.execute(sql)
      return db.changedRowCount
    }
  }
}

extension Hold {
  /// As `Vault.fetchOne(_:)`.
  public func fetchOne(_ sql: SQL) async throws -> Row? {
    try await whileLive { try await $0.fetchOne(sql, isUnderHold: true) }
  }

  /// As `Vault.fetchOne(_:_:)`.
  public func fetchOne<T: Decodable>(_ type: T.Type, _ sql: SQL) async throws -> T? {
    try await fetchOne(sql)?.decodeUnlessNull(type)
  }

  /// As `Vault.fetchAll(_:)`.
  public func fetchAll(_ sql: SQL) async throws -> [Row] {
    try await whileLive { try await $0.fetchAll(sql, isUnderHold: true) }
  }

  /// As `Vault.fetchAll(_:_:)`.
  public func fetchAll<T: Decodable & Sendable>(_ type: T.Type, _ sql: SQL) async throws -> [T] {
    try await whileLive { try await $0.fetchAll(type, sql, isUnderHold: true) }
  }

  /// As `Vault.execute(_:)`.
  @discardableResult
  public func execute(_ sql: SQL) async throws -> Int {
    try await write { db in
      try db.execute(sql)
      return db.changedRowCount
    }
  }
}
