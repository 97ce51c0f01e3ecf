import Coffer
import FoundationEssentials

/// SQLCipher by hand, in WAL mode with `synchronous = FULL`.
///
/// One workload runs at a time. Its threads have a connection each, or share one under a mutex.
final class Baseline: Contender, @unchecked Sendable {
  enum Settings: String, CaseIterable {
    /// A passphrase, and the defaults.
    case stock
    /// A raw key, and Coffer's VFS and size of cache.
    case tuned
    /// No encryption, and the defaults.
    case plain
    /// Tuned, but a service's threads share one connection under a mutex.
    case mutex

    var isTuned: Bool { self == .tuned || self == .mutex }
  }

  private let api: StockLibrary
  private let settings: Settings
  private let directory: String
  private var writer: StockConnection?
  private var readers: [StockConnection] = []
  private var servers: [StockConnection] = []

  init(_ settings: Settings, api: StockLibrary, in directory: String) {
    self.settings = settings
    self.api = api
    self.directory = directory
  }

  private var key: String {
    switch settings {
    case .stock: "'\(benchPassphrase)'"
    case .tuned, .mutex: "\"x'\(String(repeating: "5a", count: 32))'\""
    case .plain: "''"
    }
  }

  /// A connection that writes has the file of the cards too.
  private func connect(sharingCacheWith count: Int = 1, writes: Bool) throws -> StockConnection {
    let connection = try StockConnection(
      api, path: directory + "/items.db", vfs: settings.isTuned ? "unix-excl" : nil)
    if settings != .plain { try connection.run("PRAGMA key = \(key)") }
    try connection.run("PRAGMA busy_timeout = 10000")
    if settings.isTuned {
      try connection.run("PRAGMA cache_size = -\(Vault.Configuration().cacheSize / 1_024 / count)")
    }
    guard writes else { return connection }
    try connection.run("ATTACH \((directory + "/cards.db").quotedLiteral) AS second KEY \(key)")
    for schema in ["main", "second"] {
      try connection.run("PRAGMA \(schema).journal_mode = WAL")
      try connection.run("PRAGMA \(schema).synchronous = FULL")
    }
    return connection
  }

  private var connection: StockConnection {
    get throws {
      if let writer { return writer }
      writer = try connect(writes: true)
      return try self.connection
    }
  }

  func reset() throws {
    close()
    try? FileManager.default.removeItem(atPath: directory)
    try FileSystem.makeDirectory(directory)
    for sql in [
      Item.table, Item.index,
      "CREATE TABLE second." + Item.cardTable.dropFirst("CREATE TABLE ".count),
    ] { try connection.run(sql) }
  }

  func insert(_ items: [Item]) throws {
    let connection = try connection
    try connection.inTransaction { for item in items { try connection.insert(item) } }
  }

  func load(rowCount: Int) throws {
    try reset()
    let connection = try connection
    try connection.run("DROP INDEX items_by_code")
    try connection.inTransaction { for id in 1...rowCount { try connection.insert(Item(id: id)) } }
    try connection.run(Item.index)
  }

  func read(_ keys: ArraySlice<Int64>) throws -> Int { try connection.read(keys) }

  func openReaders(_ count: Int) throws {
    while readers.count < count {
      readers.append(try connect(sharingCacheWith: count, writes: false))
    }
  }

  func read(sideBySide keys: [[Int64]]) async throws -> Int {
    try await onThreads(keys.count) { try self.readers[$0].read(keys[$0]) }
  }

  func fetch(sideBySide keys: [[Int64]]) async throws -> Int { try await read(sideBySide: keys) }

  /// Each thread of a pool reads on a connection that may have the whole cache. They write on one that they share.
  func serve(_ calls: [[ServiceCall]]) async throws -> Int {
    while settings != .mutex, servers.count < calls.count {
      servers.append(try connect(writes: false))
    }
    let shared = try connection
    let mutex = OrderedMutex(.caller)
    return try await onThreads(calls.count) { [servers] thread in
      try calls[thread].reduce(0) { sum, call in
        switch call {
        case .page(let code):
          let page =
            try servers.isEmpty
            ? mutex.withLock { try shared.page(from: code) } : servers[thread].page(from: code)
          return sum &+ ServiceCall.digest(of: page)
        case .update(let key):
          try mutex.withLock { try shared.setAmount(of: key, to: key) }
          return sum
        }
      }
    }
  }

  func scan() throws -> [Item] { try connection.scan() }

  func setAmount(of key: Int64, to amount: Int64) throws {
    try connection.setAmount(of: key, to: amount)
  }

  /// One connection behind a mutex, which is quicker than SQLite's waiting for a busy file.
  func insert(sideBySide items: [[Item]]) async throws {
    let connection = try connection
    let mutex = OrderedMutex(.caller)
    _ = try await onThreads(items.count) { writer in
      for item in items[writer] { try mutex.withLock { try connection.insert(item) } }
      return 0
    }
  }

  func insertWithCard(_ item: Item) throws {
    let connection = try connection
    try connection.inTransaction {
      try connection.insert(item)
      try connection.insertCard(for: item.id)
    }
  }

  func totals() throws -> Int { try connection.run(totalsQuery) }

  func lock() { close() }

  func unlock(connections: Int) async throws -> Int {
    let opened = Monitor([StockConnection]())
    defer { readers = opened.read { $0 } }
    return try await onThreads(connections) { index in
      let connection = try self.connect(sharingCacheWith: connections, writes: false)
      opened.update { $0.append(connection) }
      return try connection.read([Int64(index + 1)])
    }
  }

  func close() {
    servers = []
    readers = []
    writer = nil
  }

  private func onThreads(_ count: Int, _ work: @escaping @Sendable (Int) throws -> Int) async throws
    -> Int
  {
    let threads = WorkerPool()
    return try await withThrowingTaskGroup(of: Int.self) { group in
      for index in 0..<count { group.addTask { try await threads.run { try work(index) } } }
      return try await group.reduce(0, &+)
    }
  }
}
