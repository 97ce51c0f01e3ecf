import Coffer
import FoundationEssentials

/// Coffer, through its public API and with its default settings.
///
/// `current` changes only between workloads, when no other task is running.
final class CofferContender: Contender, @unchecked Sendable {
  private let directory: String
  private var current: Vault?

  init(in directory: String) { self.directory = directory }

  private var vault: Vault {
    get throws {
      guard let current else { throw CofferError(.closed, "There is no vault yet.") }
      return current
    }
  }

  private static let tables: String = """
    -- coffer:class sensitive
    \(Item.table);
    -- coffer:class highly-sensitive
    -- coffer:retain forever
    \(Item.cardTable);
    -- coffer:class consumer-grade
    CREATE TABLE settings (name TEXT PRIMARY KEY, value);
    """

  func reset() async throws { try await reset { _ in } }

  private func reset(beforeIndex fill: (Vault) throws -> Void) async throws {
    await close()
    try? FileManager.default.removeItem(atPath: directory)
    try FileSystem.makeDirectory(directory)
    try FileSystem.makeDirectory(directory + "/Schemas")
    var configuration = Vault.Configuration()
    configuration.deviceKeyPath = directory + "/device-key"
    configuration.onNotice = { _ in }
    let vault = try await Vault.create(
      at: directory + "/vault", passphrase: Passphrase(benchPassphrase),
      configuration: configuration)
    current = vault
    try FileSystem.replace(directory + "/Schemas/1_tables.sql", with: Array(Self.tables.utf8))
    try await vault.migrate(from: directory + "/Schemas")
    try fill(vault)
    try FileSystem.replace(directory + "/Schemas/2_index.sql", with: Array(Item.index.utf8))
    try await vault.migrate(from: directory + "/Schemas")
  }

  func insert(_ items: [Item]) throws {
    try vault.write { db in for item in items { try db.insert(item, into: "items") } }
  }

  func load(rowCount: Int) async throws {
    try await reset { vault in
      try vault.write { db in for id in 1...rowCount { try db.insert(Item(id: id), into: "items") }
      }
    }
  }

  private static func find(_ key: Int64, in db: Reader) throws -> Int {
    try db.fetchOne(Item.self, "SELECT * FROM items WHERE id = \(key)")?.digest ?? 0
  }

  func read(_ keys: ArraySlice<Int64>) throws -> Int {
    let vault = try vault
    return try keys.reduce(0) { sum, key in try sum &+ vault.read { try Self.find(key, in: $0) } }
  }

  func openReaders(_ count: Int) {}

  func read(sideBySide keys: [[Int64]]) async throws -> Int {
    try await inTasks(keys) { vault, keys in
      var sum = 0
      for key in keys { sum &+= try await vault.read { try Self.find(key, in: $0) } }
      return sum
    }
  }

  func fetch(sideBySide keys: [[Int64]]) async throws -> Int {
    try await inTasks(keys) { vault, keys in
      var sum = 0
      for key in keys {
        sum &+=
          try await vault.fetchOne(Item.self, "SELECT * FROM items WHERE id = \(key)")?.digest ?? 0
      }
      return sum
    }
  }

  func serve(_ calls: [[ServiceCall]]) async throws -> Int {
    try await inTasks(calls) { vault, calls in
      var sum = 0
      for call in calls {
        switch call {
        case .page(let code):
          let page = try await vault.read {
            try $0.fetchAll(
              Item.self, "SELECT * FROM items WHERE code >= \(code) ORDER BY code LIMIT 50")
          }
          sum &+= ServiceCall.digest(of: page)
        case .update(let key):
          try await vault.write {
            try $0.execute("UPDATE items SET amount = \(key) WHERE id = \(key)")
          }
        }
      }
      return sum
    }
  }

  func scan() throws -> [Item] {
    try vault.read { try $0.fetchAll(Item.self, "SELECT * FROM items") }
  }

  func setAmount(of key: Int64, to amount: Int64) throws {
    try vault.write { try $0.execute("UPDATE items SET amount = \(amount) WHERE id = \(key)") }
  }

  func insert(sideBySide items: [[Item]]) async throws {
    _ = try await inTasks(items) { vault, items in
      for item in items { try await vault.write { try $0.insert(item, into: "items") } }
      return 0
    }
  }

  func insertWithCard(_ item: Item) throws {
    try vault.write { db in
      try db.insert(item, into: "items")
      try db.execute("INSERT INTO cards (item) VALUES (\(item.id))")
    }
  }

  func totals() throws -> Int {
    try vault.read { try $0.fetchOne(Int.self, SQL(raw: totalsQuery)) } ?? 0
  }

  func lock() async throws { try await vault.lock() }

  func unlock(connections: Int) async throws -> Int {
    try await vault.unlock(Passphrase(benchPassphrase))
    // No read ends before all have begun, so each has a connection of its own.
    let begun = Monitor(0)
    return try await inTasks(Array(1...Int64(connections))) { vault, key in
      try await vault.read { db in
        defer {
          begun.update { $0 += 1 }
          begun.update(when: { $0 == connections }, { _ in })
        }
        return try Self.find(key, in: db)
      }
    }
  }

  /// What an unlock cannot do without. This alone is not public API.
  func deriveKey() throws {
    _ = try KeybagFiles(directory: Directory(vault.path)).load().newest.derivation?.deriveKey(
      from: Passphrase(benchPassphrase))
  }

  func close() async { await current.take()?.close() }

  private func inTasks<T: Sendable>(
    _ inputs: [T], _ work: @escaping @Sendable (Vault, T) async throws -> Int
  ) async throws -> Int {
    let vault = try vault
    return try await withThrowingTaskGroup(of: Int.self) { group in
      for input in inputs { group.addTask { try await work(vault, input) } }
      return try await group.reduce(0, &+)
    }
  }
}
