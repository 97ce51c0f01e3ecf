import FoundationEssentials
import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

/// The calls that take no closure.
@Suite struct FetchTests {
  /// Notes where it was decoded. A worker does that inside its transaction, and a caller after it.
  struct Item: Decodable, Sendable {
    let id: Int
    var isFromWorker = Nesting.isInsideATransaction

    enum CodingKeys: CodingKey { case id }
  }

  static func fixture(_ configure: (inout Vault.Configuration) -> Void = { _ in }) async throws
    -> Fixture
  {
    try await Fixture(
      schema: classed(
        """
        @middle CREATE TABLE t (id INTEGER PRIMARY KEY, body TEXT); @high CREATE TABLE secrets (id);
        -- coffer:class sensitive
        -- coffer:protection complete-unless-open
        CREATE TABLE readings (id);
        INSERT INTO secrets VALUES (1);
        """), seed: [.sql(CacheTests.fill)], configuration: .with(configure))
  }

  /// Returns once `sql` has run on the caller's thread.
  static func warm(_ sql: SQL, in vault: Vault) async throws {
    for _ in 0..<100_000 where try await vault.fetchAll(Item.self, sql).first?.isFromWorker == false
    { return }
    throw CofferError(.misuse, "It never ran on the caller's thread.")
  }

  @Test func eachGivesWhatItsNamesakeInAClosureDoes() async throws {
    let fixture = try await Self.fixture()
    let vault = fixture.vault
    #expect(
      try await vault.execute(
        "UPDATE t SET body = CAST(x'ff' AS TEXT) WHERE id IN \([2, 3])" as SQL) == 2)
    for _ in 0..<50 {
      let rows = try await vault.fetchAll("SELECT id, body FROM t WHERE id < \(4)")
      #expect(
        try rows.map { try $0.decode("id") } == [1, 2, 3] && rows[2].decode("body") == Data([0xff]))
      #expect(try await vault.fetchOne("SELECT id, body FROM t WHERE id = \(1)") == rows[0])
      #expect(try await vault.fetchOne(Int.self, "SELECT max(id) FROM t WHERE id < 0") == nil)
      #expect(try await vault.fetchAll(Item.self, "SELECT id FROM t WHERE id < 0").isEmpty)
    }
    #expect(
      await failure { try await vault.fetchAll("DELETE FROM t RETURNING id") }?.code == .misuse)
  }

  @Test func aFetchThatTurnsOutColdLongOrWrongMovesToAWorker() async throws {
    let fixture = try await Self.fixture()
    let vault = fixture.vault
    func page(_ first: Int, _ last: Int, every step: Int = 1, json: String = "1") -> SQL {
      "SELECT id FROM t WHERE id BETWEEN \(first) AND \(last) AND id % \(step) = 0 AND json(\(json))"
    }
    for (sql, ids) in [
      (page(15_000, 15_001), [15_000, 15_001]), (page(1, 20_000), Array(1...20_000)),
      (page(1, 20_000, every: 20_000), [20_000]),
    ] {
      try await Self.warm(page(1, 2), in: vault)
      let items = try await vault.fetchAll(Item.self, sql)
      #expect(items.map(\.id) == ids && items.hasOnly(\.isFromWorker))
    }
    try await Self.warm(page(1, 2), in: vault)
    #expect(await failure { try await vault.fetchAll(page(1, 2, json: "{")) }?.code == .sql)
    try await Self.warm(page(1, 2), in: vault)
  }

  @Test func theApplicationsFunctionsAndHighlySensitiveDataStayOnWorkers() async throws {
    let calls = Recorder<Bool>()
    let fixture = try await Self.fixture {
      $0.functions = [
        SQLFunction("noting", argumentCount: 0, isDeterministic: false) { _ in
          calls.add(Nesting.isInsideATransaction)
          return 1
        }
      ]
    }
    for sql: SQL in ["SELECT noting() AS id", "SELECT id FROM secrets"] {
      for _ in 0..<200 {
        #expect(try await fixture.vault.fetchAll(Item.self, sql).hasOnly(\.isFromWorker))
      }
    }
    #expect(calls.values == Array(repeating: true, count: 200))
  }

  @Test func aWarmFetchHeedsCommitsCancellationLocksAndHolds() async throws {
    let fixture = try await Self.fixture()
    let vault = fixture.vault
    let sql: SQL = "SELECT max(id) AS id FROM t"
    for id in 20_001...20_020 {
      try await Self.warm(sql, in: vault)
      try await vault.execute("INSERT INTO t (body) VALUES ('a')")
      #expect(try await vault.fetchOne(Int.self, sql) == id)
    }
    let cancelled = Task {
      withUnsafeCurrentTask { $0?.cancel() }
      return try await vault.fetchOne(sql)
    }
    await #expect(throws: CancellationError.self) { try await cancelled.value }

    let hold = try vault.hold()
    try await Self.warm(sql, in: vault)
    await vault.lock()
    #expect(await failure { try await vault.fetchOne(sql) }?.code == .locked)
    #expect(try await hold.execute("INSERT INTO readings VALUES (5)") == 1)
    for _ in 0..<50 {
      #expect(try await hold.fetchAll(Int.self, "SELECT id FROM readings") == [5])
      #expect(
        await failure { try await vault.fetchAll("SELECT id FROM readings") }?.code == .locked)
    }
    await hold.release()
    #expect(await failure { try await hold.fetchOne("SELECT 1") }?.code == .misuse)
  }
}
