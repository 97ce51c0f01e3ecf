/// One way of keeping the rows. What returns a number returns the sum of the digests that it read.
protocol Contender: AnyObject, Sendable {
  /// Starts again with empty tables.
  func reset() async throws
  func insert(_ items: [Item]) throws
  /// Fills the table as quickly as it can be done, with the index made last. This is never timed.
  func load(rowCount: Int) async throws

  /// Each in its own transaction.
  func read(_ keys: ArraySlice<Int64>) throws -> Int
  /// Readies what `read(sideBySide:)` needs.
  func openReaders(_ count: Int) throws
  func read(sideBySide keys: [[Int64]]) async throws -> Int
  /// The same, by the quickest call that there is for one statement.
  func fetch(sideBySide keys: [[Int64]]) async throws -> Int
  /// Each list is one task's, or one thread's. The amounts that are read do not count, since they race with the writes.
  func serve(_ calls: [[ServiceCall]]) async throws -> Int
  func scan() throws -> [Item]

  /// One durable commit.
  func setAmount(of key: Int64, to amount: Int64) throws
  /// Each row is one durable commit, and each list is one writer's.
  func insert(sideBySide items: [[Item]]) async throws
  /// One durable commit with a row in each of two files.
  func insertWithCard(_ item: Item) throws
  /// The number of items and cards, and the sum of the amounts.
  func totals() throws -> Int

  /// Ends with no key in memory.
  func lock() async throws
  /// Reads one row on each of `connections`.
  func unlock(connections: Int) async throws -> Int
  func close() async
}

enum ServiceCall {
  /// 50 rows in the order of the index, from this code on.
  case page(from: String)
  /// One durable commit, which sets the row's amount to its key.
  case update(Int64)

  static func digest(of page: [Item]) -> Int {
    page.reduce(0) { $0 &+ Int($1.id) &+ $1.note.utf8.count }
  }
}

let benchPassphrase: String = "a passphrase for timing 8317 herons"
let totalsQuery: String = "SELECT count(*) + sum(amount) + (SELECT count(*) FROM cards) FROM items"
