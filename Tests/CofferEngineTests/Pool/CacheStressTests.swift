import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine

/// Readers keep their caches across commits, and must never answer from a page that one has outdated.
@Suite struct CacheStressTests {
  @Test(arguments: [(cacheSize: 8 << 20, frames: 1_000), (8 << 20, 8), (400 << 10, 40)])
  func everyReadAgreesWithTheModel(settings: (cacheSize: Int, frames: UInt32)) async throws {
    let stress = try await CacheStress(cacheSize: settings.cacheSize, frames: settings.frames)
    #expect(try await stress.run(rounds: isTorture ? 40 : 2) == [])
  }

  @Test func oneInvalidationThatIsLeftOutIsNoticed() async throws {
    let stress = try await CacheStress(cacheSize: 8 << 20, frames: 1_000)
    try await stress.write(.oneFile, seed: 1)
    try await stress.check(by: 0)
    stress.vault.store.pool.budget.keepAStalePage()
    try await stress.write(.oneFile, seed: 2)
    await #expect(throws: (any Error).self) { try await stress.check(by: 0) }
  }

  @Test(arguments: [
    "UPDATE near SET n = 7 WHERE id = 9",
    "UPDATE near SET n = 7 WHERE id = 9; UPDATE far SET n = 7 WHERE id = 9",
  ])
  func aCommitCostsAReaderOnlyThePagesThatItChanged(sql: String) async throws {
    let vault = try await CacheStress(cacheSize: 8 << 20, frames: 1_000)
    func pagesRead() async throws -> Int32 {
      try await vault.vault.read { db in
        _ = try db.fetchAll("SELECT * FROM far UNION ALL SELECT * FROM near")
        return try db.transaction.withConnection { $0.sqlite.pageReads }
      }
    }
    let first = try await pagesRead()
    try await vault.vault.execute(sql)
    #expect(first > 100)
    #expect((1...8).contains(try await pagesRead() - first))
  }

  @Test func aCacheThatHasMissedMoreChangesThanAreListedDropsEverything() async throws {
    let stress = try await CacheStress(cacheSize: 8 << 20, frames: 1_000)
    try await stress.check(by: 0)
    try await stress.write(.oneFile, seed: 1)
    try await stress.vault.execute("INSERT INTO ballast VALUES (zeroblob(17000 * 4096))")
    try await stress.check(by: 0)
  }
}

/// Two tables in two files. Each commit stores a token, under which the model has what they then hold.
private struct CacheStress: Sendable {
  enum Change: CaseIterable {
    case oneFile, twoFiles, spill, rolledBack, rolledBackSpill, savepoint, reinsert
  }

  struct Mismatch: Error { let what: String }

  private struct State {
    var models: [[Int]] = [Array(repeating: 0, count: 2 * rows)]
    var newestAcknowledged = 0
  }

  private static let rows = 300
  private static let everything: SQL = """
    SELECT n FROM token UNION ALL SELECT * FROM (SELECT n FROM near INDEXED BY near_by_n ORDER BY id)
    UNION ALL SELECT * FROM (SELECT CAST(padding AS INTEGER) FROM far ORDER BY id)
    """

  private let fixture: Fixture
  private let state = Monitor(State())
  var vault: Vault { fixture.vault }

  init(cacheSize: Int, frames: UInt32) async throws {
    let fill =
      "WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < \(Self.rows - 1)) SELECT i, 0, printf('0 %.900c', 'x') FROM s"
    fixture = try await Fixture(
      schema: classed(
        """
        @low CREATE TABLE token AS SELECT 0 AS n; @low CREATE TABLE ballast (bytes);
        @low CREATE TABLE near (id INTEGER PRIMARY KEY, n, padding); CREATE INDEX near_by_n ON near (n);
        @middle CREATE TABLE far (id INTEGER PRIMARY KEY, n, padding);
        INSERT INTO near \(fill); INSERT INTO far \(fill);
        """),
      configuration: .with {
        $0.cacheSize = cacheSize
        $0.checkpointFrames = frames
      })
  }

  /// Returns what went wrong.
  func run(rounds: Int) async throws -> [String] {
    let problems = Recorder<String>()
    for round in 0..<rounds {
      for interruption in 0..<5 {
        let writers = (0..<3).map { writer in
          Task {
            var random = SeededGenerator(round << 16 + interruption << 8 + writer)
            for _ in 0..<12 {
              try await write(
                random.pick(Change.allCases + [.oneFile, .oneFile]), seed: random.below(1 << 30))
            }
          }
        }
        let isDone = Signal()
        let readers = (0..<3).map { way in
          Task {
            repeat {
              do { try await check(by: way) } catch { problems.add("\(error)") }
            } while !isDone.isFired
          }
        }
        defer { isDone.fire() }
        try await interrupt(interruption, round: round)
        for writer in writers { try await writer.value }
        isDone.fire()
        for reader in readers { await reader.value }
      }
      try await vault.rotateKeys(with: Passphrase(Fixture.passphraseText))
    }
    #expect(try await vault.lines("PRAGMA integrity_check") == ["ok"])
    return problems.values
  }

  private func interrupt(_ kind: Int, round: Int) async throws {
    switch kind {
    case 0: await vault.scheduler.emptyLogs(of: Set(Compartment.all))
    case 1:
      try await fixture.migrate(
        classed("@low CREATE TABLE extra\(round) (a); ALTER TABLE far ADD extra\(round);"))
    case 2:
      let other = try await Vault.open(
        at: vault.path, unlockingWith: Passphrase(Fixture.passphraseText),
        configuration: vault.configuration)
      for seed in 0..<3 { try await write(.twoFiles, seed: seed, to: other) }
      await other.close()
    case 3: try await vault.backUp(to: fixture.directory["backup\(round)"])
    default: break
    }
  }

  func write(_ change: Change, seed: Int, to other: Vault? = nil) async throws {
    struct GivesUp: Error {}
    do {
      let token = try await (other ?? vault).write { db in
        var random = SeededGenerator(seed)
        let earlier = try db.fetchOne(Int.self, "SELECT n FROM token")!
        var (model, token) = state.update { state in
          state.models.append([])
          return (state.models[earlier], state.models.count - 1)
        }
        let count = change == .spill || change == .rolledBackSpill ? 150 : 1 + random.below(3)
        for cell in (0..<count).map({ _ in
          random.below(change == .oneFile ? Self.rows : 2 * Self.rows)
        }) {
          try store(
            token, in: cell, reinserting: change == .reinsert,
            size: random.pick([900, 900, 10, 9_000]), db)
          model[cell] = token
        }
        if change == .savepoint {
          try? db.savepoint {
            try db.execute("DELETE FROM near; UPDATE far SET padding = '-1'")
            throw GivesUp()
          }
        }
        try db.execute("UPDATE token SET n = \(token)")
        if change == .rolledBack || change == .rolledBackSpill { throw GivesUp() }
        state.update { [model, token] in $0.models[token] = model }
        return token
      }
      state.update { $0.newestAcknowledged = max($0.newestAcknowledged, token) }
    } catch is GivesUp {}
  }

  private func store(_ value: Int, in cell: Int, reinserting: Bool, size: Int, _ db: Writer) throws
  {
    let (table, id) = (cell < Self.rows ? "near" : "far", cell % Self.rows)
    if reinserting { try db.execute("DELETE FROM \(name: table) WHERE id = \(id)") }
    try db.execute(
      """
      INSERT INTO \(name: table) (id, n, padding) VALUES (\(id), \(value), printf('%d %.*c', \(value), \(size), 'x'))
      ON CONFLICT DO UPDATE SET n = excluded.n, padding = excluded.padding
      """)
  }

  /// With a closure, with none, or by a read that turns to the second file only after a while.
  func check(by way: Int) async throws {
    let oldestAllowed = state.read(\.newestAcknowledged)
    let found: [Int] =
      switch way {
      case 0: try await vault.read { try $0.fetchAll(Int.self, Self.everything) }
      case 1: try await vault.fetchAll(Int.self, Self.everything)
      default:
        try await vault.read { db in
          let token = try db.fetchAll(Int.self, "SELECT n FROM token")
          pause(for: .milliseconds(3))
          return try token + db.fetchAll(Int.self, Self.everything).dropFirst()
        }
      }
    guard found[0] >= oldestAllowed else {
      throw Mismatch(what: "commit \(found[0]) after \(oldestAllowed)")
    }
    guard state.read({ $0.models[found[0]] }).elementsEqual(found.dropFirst()) else {
      throw Mismatch(what: "other rows than those of commit \(found[0])")
    }
  }
}
