@_exported import CofferTesting
import Foundation

/// The root of the checkout.
public let projectRoot = (0..<3).reduce(#filePath) { path, _ in FileSystem.parent(of: path) }
public let pharmacySchemas = projectRoot + "/Schemas"

/// What `body` throws; nil only if it throws nothing. An error that is not Coffer's has the code `foreign`.
public func failure<T>(isolation: isolated (any Actor)? = #isolation, _ body: () async throws -> T)
  async -> CofferError?
{
  do { _ = try await body() } catch { return CofferError(wrapping: error) }
  return nil
}

public func failureNow<T>(_ body: () throws -> T) -> CofferError? {
  do { _ = try body() } catch { return CofferError(wrapping: error) }
  return nil
}

extension CofferError.Code {
  public static let foreign = Self("foreign")
}

extension CofferError {
  fileprivate init(wrapping error: any Error) {
    self = error as? CofferError ?? CofferError(.foreign, "\(error)")
  }
}

public func contents(_ path: String) throws -> [UInt8] {
  try File(path, .read).readToEnd(limit: .max - 1) ?? []
}

public func overwrite(_ path: String, with bytes: [UInt8]) throws {
  let file = try File(path, .updateOrCreate)
  try file.write(bytes)
  try file.truncate(to: bytes.count)
}

public func flipByte(at offset: Int, in path: String) throws {
  let file = try File(path, .update)
  try file.write(file.read(1, at: offset).map { $0 ^ 0x40 }, at: offset)
}

public func copyItem(_ source: String, to target: String) throws {
  try? FileManager.default.removeItem(atPath: target)
  switch try FileSystem.kind(of: source) {
  case .directory:
    try FileSystem.makeDirectory(target)
    for name in try FileSystem.list(source) {
      try copyItem("\(source)/\(name)", to: "\(target)/\(name)")
    }
  // The socket of a process that was killed.
  case .other: break
  case .file, nil: try FileManager.default.copyItem(atPath: source, toPath: target)
  }
}

/// Polls until `isReached`. The limit only keeps a failing test from hanging.
public func eventually(
  isolation: isolated (any Actor)? = #isolation, line: Int = #line,
  _ isReached: () async throws -> Bool
) async throws {
  let deadline = Deadline(after: .seconds(600))
  while try await !isReached() {
    guard !deadline.hasPassed else {
      throw CofferError(.misuse, "The wait on line \(line) never ended.")
    }
    try await Task.sleep(nanoseconds: 10_000_000)
  }
}

/// Something that happens once. Races are stepped with these, never with sleeps.
public final class Signal: Sendable {
  private static let workers = WorkerPool()
  private let hasFired = Monitor(false)

  public init() {}

  public var isFired: Bool { hasFired.read { $0 } }

  public func fire() { hasFired.update { $0 = true } }

  /// For a closure on a worker thread.
  public func block() { hasFired.update(when: { $0 }, { _ in }) }

  public func wait() async { await Self.workers.perform(block) }
}

/// Collects values from any thread.
public final class Recorder<Value: Sendable>: Sendable {
  private let state = Monitor([Value]())

  public init() {}

  public var values: [Value] { state.read { $0 } }

  @Sendable public func add(_ value: Value) { state.update { $0.append(value) } }
}

/// SplitMix64, so that a seed gives the same run everywhere.
public struct SeededGenerator: RandomNumberGenerator {
  private var state: UInt64

  public init(_ seed: Int) { state = UInt64(seed) }

  public mutating func next() -> UInt64 {
    state &+= 0x9E37_79B9_7F4A_7C15
    var mixed = (state ^ state >> 30) &* 0xBF58_476D_1CE4_E5B9
    mixed = (mixed ^ mixed >> 27) &* 0x94D0_49BB_1331_11EB
    return mixed ^ mixed >> 31
  }

  public mutating func below(_ limit: Int) -> Int { Int(next() % UInt64(limit)) }

  public mutating func pick<T>(_ choices: [T]) -> T { choices[below(choices.count)] }
}

extension Vault.Configuration {
  public static func with(_ change: (inout Self) -> Void) -> Self {
    var configuration = Self()
    configuration.onNotice = { _ in }
    // On a busy machine a hook or a hand-over may wait long for its turn, and that must fail no test.
    configuration.gracePeriod = .seconds(600)
    configuration.leaseTimeout = .seconds(600)
    change(&configuration)
    return configuration
  }
}

extension Vault {
  public func execute(_ sql: String) async throws {
    try await write { try $0.execute(SQL(raw: sql)) }
  }

  /// Each row as its values joined by `|`.
  public func lines(_ sql: String) async throws -> [String] {
    try await read { try $0.fetchAll(SQL(raw: sql)) }.map(\.line)
  }
}

/// A read that has its snapshot, and stays open until it is told to run its query again.
public struct OpenRead: Sendable {
  private let mayEnd = Signal()
  private let task: Task<[String], any Error>

  public init(_ sql: String, on vault: Vault) async {
    let hasBegun = Signal()
    task = Task { [mayEnd] in
      defer { hasBegun.fire() }
      return try await vault.read { db in
        _ = try db.fetchAll(SQL(raw: sql))
        hasBegun.fire()
        mayEnd.block()
        return try db.fetchAll(SQL(raw: sql)).map(\.line)
      }
    }
    await hasBegun.wait()
  }

  public func finish() async throws -> [String] {
    mayEnd.fire()
    return try await task.value
  }
}

/// What begins a statement that can select `i`, from 1 to `count`, from `s`.
public func series(_ count: Int) -> String {
  "WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < \(count)) "
}

extension SQL {
  /// With a bound value in the place of each string and integer, as an application would write it.
  public init(binding text: String) {
    let sql = SQLText(text)
    guard sql.is(0, anyOf: "select", "insert", "replace", "update", "delete", "with"),
      SQLScript(text).statements.count == 1
    else {
      self.init(raw: text)
      return
    }
    // A number there may name a column.
    let end = sql.tokens.indices.first { sql.is($0, "by") } ?? sql.tokens.count
    let literals = (0..<end).compactMap { index -> (index: Int, value: SQLValue)? in
      if sql.tokens[index].kind == .string {
        return (index, .text(sql.name(at: index)!.description))
      }
      return Int64(sql.text(index..<index + 1)).map { (index, .integer($0)) }
    }
    self.init(
      raw: sql.replacing(literals.map { ($0.index..<$0.index + 1, "?") }),
      values: literals.map(\.value))
  }
}

extension Row {
  public var line: String {
    values.map { value in
      if case .blob(let bytes) = value {
        "x" + bytes.hex
      } else {
        String(sqlValue: value) ?? "NULL"
      }
    }.joined(separator: "|")
  }
}

extension Connection {
  package static func plain(_ script: String, at path: String = ":memory:") throws {
    try Connection(path: path, access: .create).runScript(script)
  }

  package func runScript(_ script: String) throws {
    for part in SQLScript(script).statements { try run(part.sql.text) }
  }
}

extension Fixture {
  /// The pharmacy, with one patient who has one of everything.
  public static func pharmacy(configuration: Vault.Configuration = .with { _ in }) async throws
    -> Fixture
  {
    try await Fixture(
      migrations: pharmacySchemas, seed: [.sql(pharmacyRows)], configuration: configuration)
  }

  private static let pharmacyRows = """
    INSERT INTO patients (id, name) VALUES (1, 'Test Patient');
    INSERT INTO medicines VALUES (1, 'Amoxicillin', 1250);
    INSERT INTO prescriptions (patient_id, medicine_id, dose) VALUES (1, 1, '500 mg');
    INSERT INTO cards (id, patient_id, number) VALUES (1, 1, '4111111111111111');
    INSERT INTO orders (id, patient_id, card_id, total_cents) VALUES (1, 1, 1, 1250);
    INSERT INTO settings VALUES ('language', 'en');
    """

  /// Adds a migration to those of `init(schema:)`, and applies it. One that fails is removed.
  public func migrate(_ sql: String) async throws {
    let number = (try? FileSystem.list(directory["Schemas"]).count) ?? 0
    let path = try directory.write(sql.utf8, to: "Schemas/\(number + 1)_step.sql")
    do {
      try await vault.migrate(from: directory["Schemas"])
    } catch {
      try FileSystem.remove(path)
      throw error
    }
  }

  /// The same vault as another process would have it.
  public func second(
    unlocked: Bool = true, _ change: (inout Vault.Configuration) -> Void = { _ in }
  ) async throws -> Vault {
    var configuration = configuration
    configuration.leaseTimeout = .seconds(600)
    change(&configuration)
    return try await Vault.open(
      at: directory["vault"], unlockingWith: unlocked ? passphrase : nil,
      configuration: configuration)
  }

  /// From unlocked.
  public func enter(_ state: LockState) async throws {
    switch state {
    case .unlocked: break
    case .locked: await vault.lock()
    case .beforeFirstUnlock: try await restart()
    case .closed: await vault.close()
    }
  }

  public func file(_ name: String) -> String { directory["vault/" + name] }

  /// Closes the vault, runs `script` on the file of `table` as a holder of its key could, and
  /// opens the vault again, locked.
  public func tamper(withFileOf table: String, _ script: String) async throws {
    let key = try await vault.exportKey(forTable: table)
    await vault.close()
    try Connection.plain(
      "PRAGMA key = \"x'\(key.hex)'\"; \(script)", at: file(key.compartment.fileName))
    try await restart()
  }
}

extension Collection {
  /// As `allSatisfy`, which also holds when a search has found nothing at all.
  public func hasOnly(_ isExpected: (Element) throws -> Bool) rethrows -> Bool {
    try !isEmpty && allSatisfy(isExpected)
  }
}

extension Data {
  public init(_ text: String) { self.init(text.utf8) }

  public var text: String { String(decoding: self, as: UTF8.self) }
}

/// Whether this is `make torture`, which runs the whole of each suite that `make test` runs a slice of.
public let isTorture = environmentValue("COFFER_TORTURE") != nil
