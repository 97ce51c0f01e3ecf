import Coffer
import FoundationEssentials

/// A vault in a directory of its own, which also has room for the files that go in and out of it.
struct BenchVault: Sendable {
  let vault: Vault
  let configuration: Vault.Configuration
  private let directory: TemporaryDirectory

  static var passphrase: Passphrase { Passphrase(benchPassphrase) }
  static let token: KeychainItem = token(account: "till")

  init(schema: String = "", cost: KDFCost = .test) async throws {
    directory = try TemporaryDirectory()
    var configuration = Vault.Configuration()
    configuration.deviceKeyPath = directory.path + "/device-key"
    configuration.allowsTestKDFCost = true
    configuration.purgeInterval = nil
    configuration.onNotice = { _ in }
    self.configuration = configuration
    vault = try await Vault.create(
      at: directory.path + "/vault", passphrase: Self.passphrase, cost: cost,
      configuration: configuration)
    if !schema.isEmpty { try await vault.migrate(Migrations(embedding: ["1_schema.sql": schema])) }
  }

  func path(_ name: String) -> String { "\(directory.path)/\(name)" }

  func execute(_ sql: String) async throws {
    try await vault.write { try $0.execute(SQL(raw: sql)) }
  }

  /// `values` are SQL, in which `i` counts from 1.
  func insert(_ count: Int, into table: String, _ values: String) async throws {
    try await execute(
      "WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < \(count)) INSERT INTO \(table) SELECT \(values) FROM s"
    )
  }

  static func table(_ definition: String, _ directives: String...) -> String {
    directives.map { "-- coffer:\($0)\n" }.joined() + "CREATE TABLE \(definition);\n"
  }

  static func token(account: String) -> KeychainItem {
    KeychainItem(service: "sync", account: account, kind: .token, accessibility: .afterFirstUnlock)
  }

  // MARK: People and their visits

  static let clinic: String =
    table("people (id INTEGER PRIMARY KEY, name TEXT)", "class sensitive", "subject id")
    + table(
      "visits (id INTEGER PRIMARY KEY, person INTEGER REFERENCES people, code TEXT, note TEXT, at TEXT)",
      "class sensitive", "subject person", "retain 30 days after at")
    + table("beats (id INTEGER PRIMARY KEY, at)", "class sensitive")
    + table("prices (code TEXT, cents INTEGER)", "class consumer-grade")
      + """
      CREATE INDEX visits_by_person ON visits (person);
      CREATE INDEX visits_by_code ON visits (code);
      CREATE INDEX visits_by_time ON visits (at);
      """

  /// About 120 bytes each, and 50 to a person.
  func addVisits(_ count: Int, daysAgo: Int = 0) async throws {
    let people = max(2, count / 50)
    try await insert(people, into: "people", "NULL, 'Person ' || i")
    try await insert(
      count, into: "visits",
      "NULL, (SELECT max(id) FROM people) - i % \(people), 'c' || hex(randomblob(8)), printf('%.70c', 'x'), datetime('now', '-\(daysAgo) days')"
    )
  }

  /// A CSV file for the table `prices`.
  func writePrices(_ count: Int) throws -> String {
    try FileSystem.replace(
      path("prices.csv"),
      with: Array(("code,cents\n" + (0..<count).map { "p\($0),\($0)\n" }.joined()).utf8))
    return path("prices.csv")
  }
}

extension String {
  func padded(to width: Int) -> String {
    self + String(repeating: " ", count: Swift.max(1, width - count))
  }

  /// A column of a table, with one decimal.
  init(cell number: Double) { self.init(cell: String((number * 10).rounded() / 10)) }

  init(cell text: String) {
    self = String(repeating: " ", count: Swift.max(1, 12 - text.count)) + text
  }
}
