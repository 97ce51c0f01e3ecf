import Foundation
import TestSupport
import Testing

/// Folders and histories as other tools write them.
@Suite struct ForeignFolderTests {
  struct Tool: CustomTestStringConvertible {
    let testDescription: String
    let versions: [String]
    let files: @Sendable (_ version: String, _ up: String, _ down: String) -> [String: String]
    /// With the first two applied.
    let history: String
    let next: String
  }

  static let tools = [
    Tool(
      testDescription: "dbmate", versions: ["20240101000000", "20240102000000", "20240103000000"],
      files: { ["\($0)_x.sql": "-- migrate:up transaction:false\n\($1)\n-- migrate:down\n\($2)"] },
      history:
        "CREATE TABLE schema_migrations (version varchar(128) PRIMARY KEY); INSERT INTO schema_migrations VALUES ('20240101000000'), ('20240102000000')",
      next: #"^20\d{12}_more\.sql$"#),
    Tool(
      testDescription: "goose", versions: ["00009", "00010", "00011"],
      files: {
        [
          "\($0)_x.sql":
            "-- +goose NO TRANSACTION\n-- +goose Up\n-- +goose StatementBegin\n\($1)\n-- +goose StatementEnd\n-- +goose Down\n\($2)"
        ]
      },
      history: """
        CREATE TABLE goose_db_version (id INTEGER PRIMARY KEY AUTOINCREMENT, version_id INTEGER, is_applied INTEGER, tstamp);
        INSERT INTO goose_db_version (version_id, is_applied) VALUES (0, 1), (9, 1), (10, 1), (11, 1), (11, 0)
        """, next: #"^00012_more\.sql$"#),
    Tool(
      testDescription: "golang-migrate", versions: ["000001", "000002", "000003"],
      files: { ["\($0)_x.up.sql": "BEGIN;\n\($1)\nCOMMIT;", "\($0)_x.down.sql": $2] },
      history:
        "CREATE TABLE schema_migrations (version uint64, dirty bool); INSERT INTO schema_migrations VALUES (2, 0)",
      next: #"^000004_more\.up\.sql$"#),
    Tool(
      testDescription: "sqlx", versions: ["1", "2", "3"],
      files: { ["\($0)_x.up.sql": $1, "\($0)_x.down.sql": $2] },
      history:
        "CREATE TABLE _sqlx_migrations (version BIGINT PRIMARY KEY, description, success BOOLEAN); INSERT INTO _sqlx_migrations VALUES (1, 'x', 1), (2, 'x', 1)",
      next: #"^4_more\.up\.sql$"#),
    Tool(
      testDescription: "Diesel",
      versions: ["00000000000000", "2024-01-31-120000-0000", "2024-02-01-090000"],
      files: { ["\($0)_x/up.sql": $1, "\($0)_x/down.sql": $2, "\($0)_x/metadata.toml": ""] },
      history:
        "CREATE TABLE __diesel_schema_migrations (version, run_on); INSERT INTO __diesel_schema_migrations (version) VALUES ('00000000000000'), ('202401311200000000')",
      next: #"^20\d\d-\d\d-\d\d-\d{6}_more/up\.sql$"#),
    Tool(
      testDescription: "Flyway", versions: ["1", "1.9", "1_10"],
      files: { ["V\($0)__x.sql": $1, "U\($0)__x.sql": $2] },
      history: """
        CREATE TABLE flyway_schema_history (installed_rank INT, version, type, success);
        INSERT INTO flyway_schema_history VALUES (1, '1', 'BASELINE', 1), (2, '1.9', 'SQL', 1), (3, NULL, 'SQL', 1)
        """, next: #"^V2__more\.sql$"#),
  ]

  func bench(for tool: Tool) async throws -> MigrationBench {
    let files = zip(tool.versions, ["a", "b", "c"]).flatMap {
      tool.files($0, "CREATE TABLE \($1) (n);", "DROP TABLE \($1);")
    }
    return try await MigrationBench(Dictionary(uniqueKeysWithValues: files.map { ($0, $1) }))
  }

  @Test(arguments: tools)
  func runsUpAndDownUnchanged(tool: Tool) async throws {
    let bench = try await bench(for: tool)
    #expect(
      try await bench.vault.migrate(bench.migrations, defaultClassification: .sensitive).flatMap(
        \.changes
      ).map { $0.dropFirst(14).prefix(1) } == ["a", "b", "c"])
    try await bench.vault.rollBack(bench.migrations, to: "0")
    #expect(try await bench.tables().isEmpty)
    let made = try bench.migrations.create(named: "More!")[0].dropFirst(
      bench.fixture.directory["Schemas/"].count)
    #expect(try made.contains(Regex(tool.next)))
    #expect(
      try await bench.vault.migrate(bench.migrations, defaultClassification: .sensitive).last?.name
        == "more")
  }

  @Test(arguments: tools)
  func anImportedDatabaseContinuesFromItsHistory(tool: Tool) async throws {
    let bench = try await bench(for: tool)
    try Connection.plain(
      "CREATE TABLE a (n); CREATE TABLE b (n); \(tool.history)",
      at: bench.fixture.directory["old.db"])
    try await bench.vault.importDatabase(at: bench.fixture.directory["old.db"])
    #expect(
      try await bench.vault.status(of: bench.migrations).map(\.state) == [
        .applied, .applied, .pending,
      ])
    #expect(
      try await bench.vault.migrate(bench.migrations, defaultClassification: .sensitive).count == 1)
    try bench.write(tool.files(tool.versions[0], "SELECT 1;", ""))
    #expect(
      try await bench.vault.status(of: bench.migrations).map(\.state) == [
        .edited, .applied, .applied,
      ])
  }

  @Test func aHistoryThatFailedHalfwayNeedsABaseline() async throws {
    let bench = try await bench(for: Self.tools[2])
    try Connection.plain(
      "CREATE TABLE a (n); CREATE TABLE schema_migrations (version, dirty); INSERT INTO schema_migrations VALUES (2, 1)",
      at: bench.fixture.directory["old.db"])
    try await bench.vault.importDatabase(at: bench.fixture.directory["old.db"])
    #expect(
      await failure {
        try await bench.vault.migrate(bench.migrations, defaultClassification: .sensitive)
      }?.code == .historyMismatch)
    try await bench.vault.baseline(bench.migrations, at: "1")
    #expect(
      try await bench.vault.migrate(bench.migrations, defaultClassification: .sensitive).count == 2)
  }

  @Test func aRepeatableMigrationRunsLastAndAfterEachEdit() async throws {
    let view = { (n: Int) in
      ["R__view.sql": "DROP VIEW IF EXISTS v; CREATE VIEW v AS SELECT \(n), count(*) FROM a"]
    }
    let bench = try await MigrationBench(
      view(1).merging(["V1__a.sql": "@low CREATE TABLE a (n)"]) { $1 })
    #expect(try await bench.vault.migrate(bench.migrations).map(\.version) == ["1", "R"])
    #expect(try await bench.vault.migrate(bench.migrations).isEmpty)
    try bench.write(view(2))
    try await bench.vault.migrate(bench.migrations)
    #expect(try await bench.vault.lines("SELECT * FROM v") == ["2|0"])
  }
}
