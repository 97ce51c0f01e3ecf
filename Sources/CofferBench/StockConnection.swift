import CSQLCipher
import Coffer

/// A connection as a careful user of the C API has it: no mutex, and each statement prepared once.
///
/// One thread has it at a time.
final class StockConnection: @unchecked Sendable {
  typealias Handle = StockLibrary.Handle

  private let api: StockLibrary
  private var handle: Handle = nil
  private var statements: [Handle] = []
  private lazy var find: Handle = try? prepare("SELECT * FROM items WHERE id = ?")
  private lazy var all: Handle = try? prepare("SELECT * FROM items")
  private lazy var page: Handle = try? prepare(
    "SELECT * FROM items WHERE code >= ? ORDER BY code LIMIT 50")
  private lazy var add: Handle = try? prepare("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?)")
  private lazy var update: Handle = try? prepare("UPDATE items SET amount = ?2 WHERE id = ?1")
  private lazy var addCard: Handle = try? prepare("INSERT INTO cards (item) VALUES (?)")
  private lazy var begin: Handle = try? prepare("BEGIN")
  private lazy var commit: Handle = try? prepare("COMMIT")

  init(_ api: StockLibrary, path: String, vfs: String?) throws {
    self.api = api
    try check(
      api.open(path, &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, vfs)
    )
  }

  deinit {
    for statement in statements { _ = api.finalize(statement) }
    _ = api.close(handle)
  }

  /// The first column of the first row, or 0.
  @discardableResult
  func run(_ sql: String) throws -> Int {
    let statement = try prepare(sql)
    defer { _ = api.reset(statement) }
    return try step(statement) ? Int(api.integer(statement, 0)) : 0
  }

  func inTransaction(_ body: () throws -> Void) throws {
    try finish(begin)
    try body()
    try finish(commit)
  }

  func insert(_ item: Item) throws {
    let add = add
    _ = api.bindInteger(add, 1, item.id)
    bind(item.code, to: add, at: 2)
    bind(item.name, to: add, at: 3)
    bind(item.note, to: add, at: 4)
    _ = api.bindInteger(add, 5, item.amount)
    _ = api.bindReal(add, 6, item.score)
    try finish(add)
  }

  func insertCard(for key: Int64) throws {
    _ = api.bindInteger(addCard, 1, key)
    try finish(addCard)
  }

  func setAmount(of key: Int64, to amount: Int64) throws {
    _ = api.bindInteger(update, 1, key)
    _ = api.bindInteger(update, 2, amount)
    try finish(update)
  }

  func read(_ keys: some Sequence<Int64>) throws -> Int {
    let find = find
    return try keys.reduce(0) { sum, key in
      defer { _ = api.reset(find) }
      _ = api.bindInteger(find, 1, key)
      return try step(find) ? sum &+ item(in: find).digest : sum
    }
  }

  func scan() throws -> [Item] { try items(of: all) }

  func page(from code: String) throws -> [Item] {
    bind(code, to: page, at: 1)
    return try items(of: page)
  }

  private func items(of statement: Handle) throws -> [Item] {
    defer { _ = api.reset(statement) }
    var items: [Item] = []
    while try step(statement) { items.append(item(in: statement)) }
    return items
  }

  private func item(in statement: Handle) -> Item {
    func text(_ column: Int32) -> String {
      String(
        decoding: UnsafeBufferPointer(
          start: api.text(statement, column), count: Int(api.length(statement, column))),
        as: UTF8.self)
    }
    return Item(
      id: api.integer(statement, 0), code: text(1), name: text(2), note: text(3),
      amount: api.integer(statement, 4), score: api.real(statement, 5))
  }

  private func bind(_ text: String, to statement: Handle, at index: Int32) {
    var text = text
    let transient = -1
    _ = text.withUTF8 { api.bindText(statement, index, $0.baseAddress, Int32($0.count), transient) }
  }

  private func prepare(_ sql: String) throws -> Handle {
    var statement: Handle = nil
    try check(api.prepare(handle, sql, -1, &statement, nil))
    statements.append(statement)
    return statement
  }

  private func finish(_ statement: Handle) throws {
    defer { _ = api.reset(statement) }
    _ = try step(statement)
  }

  private func step(_ statement: Handle) throws -> Bool {
    let status = api.step(statement)
    if status != SQLITE_ROW && status != SQLITE_DONE { try check(status) }
    return status == SQLITE_ROW
  }

  private func check(_ status: Int32) throws {
    if status != SQLITE_OK {
      throw CofferError(.sql, "A baseline failed: \(String(cString: api.message(handle))).")
    }
  }
}
