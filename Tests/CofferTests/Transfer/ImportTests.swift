import Foundation
import TestSupport
import Testing

@Suite struct ImportTests {
  let fixture: Fixture
  var source: String { fixture.directory["in/source.db"] }
  let options = ImportOptions(
    classifications: ["PEOPLE": .sensitive], defaultClassification: .consumerGrade)

  init() async throws {
    fixture = try await Fixture()
    try FileSystem.makeDirectory(fixture.directory["in"])
  }

  @Test(arguments: ["", "PRAGMA encoding = 'UTF-16be';", "PRAGMA journal_mode = WAL;"])
  func everythingCarriesOverAndTheSourceIsUntouched(preamble: String) async throws {
    try Connection.plain(
      preamble + """
        PRAGMA user_version = 7;
        CREATE TABLE visits (person REFERENCES people ON DELETE CASCADE, "odd ""name" ANY, twice AS (person * 2));
        CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT);
        CREATE TABLE pairs (a, b COLLATE NOCASE, PRIMARY KEY (b, a DESC)) WITHOUT ROWID;
        CREATE VIRTUAL TABLE words USING fts5(name, content=people);
        CREATE VIRTUAL TABLE blind USING fts5(a, content='');
        CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1);
        CREATE VIEW named AS SELECT name FROM visits JOIN people ON id = person;
        CREATE UNIQUE INDEX by_name ON people (lower(name));
        INSERT INTO people VALUES (1, 'Zoë'), (50, 'gone'); DELETE FROM people WHERE id = 50;
        INSERT INTO visits (rowid, person, "odd ""name") VALUES (3, 1, x'00ff'), (90, NULL, 1e308), (91, 1, 'a' || char(0) || 'b');
        INSERT INTO pairs VALUES (1, 'b'), (2, 'B'), (9223372036854775807, '');
        INSERT INTO words (words) VALUES ('rebuild'); INSERT INTO blind VALUES ('hidden'); INSERT INTO boxes VALUES (1, 2, 3);
        CREATE TRIGGER greet AFTER INSERT ON people BEGIN INSERT INTO visits (person) VALUES (NEW.id); END;
        """, at: source)
    let before = try contents(source)
    let tables = try await fixture.vault.importDatabase(at: source, options: options)
    #expect(
      try contents(source) == before && FileSystem.list(fixture.directory["in"]) == ["source.db"])
    #expect(
      tables.filter { $0.compartment.classification == .sensitive }.map(\.name) == [
        "people", "words",
      ])

    let plain = try Connection(path: source, access: .readWrite)
    let change =
      "INSERT INTO people (name) VALUES ('next'); INSERT INTO blind VALUES ('hidden too')"
    try plain.runScript(change)
    try await fixture.vault.execute(change)
    for query in [
      "SELECT rowid, * FROM visits", "SELECT * FROM people", "SELECT * FROM pairs",
      "SELECT * FROM named",
      "SELECT * FROM words('zoe')", "SELECT rowid FROM blind('hidden')",
      "SELECT * FROM boxes WHERE x0 < 5", "PRAGMA user_version",
      "SELECT name, sql FROM sqlite_master WHERE name != 'sqlite_sequence' ORDER BY 1",
    ] {
      #expect(
        try await fixture.vault.read { try $0.fetchAll(SQL(raw: query)) } == plain.rows(query),
        "\(query)")
    }
  }

  @Test func indexThatCannotBeReadTakesTheHighestClass() async throws {
    try Connection.plain(
      "CREATE TABLE people (email); CREATE VIRTUAL TABLE blind USING fts5(a, content='')",
      at: source)
    #expect(
      try await fixture.vault.importDatabase(at: source).map(\.compartment.classification) == [
        .sensitive, .sensitive,
      ])
  }

  @Test func unmergedLogIsRead() async throws {
    let live = try Connection(path: source, access: .create)
    try live.runScript(
      "PRAGMA journal_mode = WAL; CREATE TABLE people (a); INSERT INTO people VALUES (CAST(x'ff41' AS TEXT))"
    )
    for suffix in ["", "-wal"] {
      try copyItem(source + suffix, to: fixture.directory["copy.db" + suffix])
    }
    try await fixture.vault.importDatabase(at: fixture.directory["copy.db"], options: options)
    #expect(try await fixture.vault.lines("SELECT hex(a), typeof(a) FROM people") == ["FF41|text"])
    live.close()
  }

  @Test func orphansAreRefusedUnlessKept() async throws {
    try Connection.plain(
      "CREATE TABLE people (id PRIMARY KEY); CREATE TABLE visits (p REFERENCES people); INSERT INTO visits VALUES (1)",
      at: source)
    #expect(
      await failure { try await fixture.vault.importDatabase(at: source, options: options) }?.code
        == .constraint)
    #expect(try await fixture.vault.status().files.flatMap(\.tables).isEmpty)
    var keeping = options
    keeping.keepsOrphans = true
    try await fixture.vault.importDatabase(at: source, options: keeping)
    try await fixture.migrate("CREATE INDEX i ON visits (p)")
    #expect(
      await failure { try await fixture.migrate("INSERT INTO visits VALUES (2)") }?.code
        == .constraint)
  }

  @Test func mistakesChangeNothing() async throws {
    try Connection.plain(
      "CREATE TABLE people (a); INSERT INTO people VALUES (zeroblob(20000))", at: source)
    func code(_ path: String, _ options: ImportOptions) async -> CofferError.Code? {
      await failure { try await fixture.vault.importDatabase(at: path, options: options) }?.code
    }
    let cut = try fixture.directory.write(contents(source).prefix(9_000), to: "cut.db")
    #expect(await code(cut, options) == .invalidInput)
    #expect(await code(fixture.directory["device-key"], options) == .invalidInput)
    #expect(await code(fixture.directory["absent"], options) == .notFound)
    #expect(
      await code(
        source,
        ImportOptions(classifications: ["peple": .sensitive], defaultClassification: .consumerGrade)
      ) == .notFound)
    #expect(await code(source, options) == nil)
    #expect(await code(source, options) == .alreadyExists)
    #expect(try await fixture.vault.lines("SELECT count(*) FROM people") == ["1"])
  }
}
