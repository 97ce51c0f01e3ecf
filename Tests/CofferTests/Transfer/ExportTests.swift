import Foundation
import TestSupport
import Testing

@Suite struct ExportTests {
  static let everything = """
    PRAGMA user_version = 7; PRAGMA application_id = 9;
    CREATE TABLE "odd ""name"" é" (id INTEGER PRIMARY KEY AUTOINCREMENT, t TEXT UNIQUE, twice AS (id * 2) STORED);
    CREATE TABLE gaps (a REFERENCES "odd ""name"" é", b); CREATE INDEX by_b ON gaps (b DESC) WHERE b > 0;
    CREATE TABLE bare (v);
    CREATE TABLE keyed (k TEXT COLLATE NOCASE, n, PRIMARY KEY (k DESC, n)) WITHOUT ROWID;
    CREATE VIRTUAL TABLE words USING fts5(body); CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
    CREATE VIEW joined AS SELECT t, b FROM gaps JOIN "odd ""name"" é" ON id = a;
    CREATE TRIGGER noting AFTER DELETE ON gaps BEGIN DELETE FROM bare WHERE v = OLD.a; END;
    INSERT INTO "odd ""name"" é" (id, t) VALUES (1, 'a' || char(10) || 'b;'), (40, 'gone'); DELETE FROM "odd ""name"" é" WHERE id = 40;
    INSERT INTO gaps (rowid, a, b) VALUES (3, 1, 1.5), (90, NULL, x'00ff'); INSERT INTO bare (rowid, v) VALUES (8, '');
    INSERT INTO keyed VALUES ('a', 1), ('B', 2); INSERT INTO words VALUES ('quick fox'); INSERT INTO boxes VALUES (1, 2, 3);
    """

  static let queries = [
    "SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE name NOT LIKE 'words\\_%' ESCAPE '\\' ORDER BY 2",
    "SELECT * FROM sqlite_sequence",
    "SELECT rowid, quote(a), quote(b) FROM gaps", "SELECT rowid, quote(v) FROM bare",
    "SELECT * FROM keyed", "SELECT * FROM joined",
    "SELECT * FROM \"odd \"\"name\"\" é\"", "SELECT * FROM words('fox')",
    "SELECT id FROM boxes WHERE low < 3", "PRAGMA integrity_check",
  ]

  static func view(of path: String, setUp: String = "", versions: Bool = true) throws -> [[String]]
  {
    let connection = try Connection(path: path, access: .readWrite)
    try connection.runScript(setUp)
    return try (queries + (versions ? ["PRAGMA user_version", "PRAGMA application_id"] : [])).map {
      try connection.rows($0).map(\.line)
    }
  }

  static var options: ImportOptions {
    ImportOptions(
      classifications: ["gaps": .highlySensitive, "words": .sensitive],
      defaultClassification: .consumerGrade)
  }

  @Test(
    arguments: [
      ("PRAGMA encoding = 'UTF-16'", nil, nil),
      ("PRAGMA key = 'café'; PRAGMA cipher_compatibility = 1", "cafe\u{301}", nil),
      ("PRAGMA key = 'k'; PRAGMA cipher_compatibility = 2", "k", nil),
      ("PRAGMA key = 'k'; PRAGMA cipher_compatibility = 3; PRAGMA journal_mode = WAL", "k", nil),
      (
        "PRAGMA key = \"x'\(String(repeating: "ab", count: 32))'\"",
        String(repeating: "ab", count: 32), nil
      ),
      ("PRAGMA key = 'k'; PRAGMA cipher_page_size = 8192; PRAGMA kdf_iter = 10", "k", 8_192),
    ] as [(String, String?, Int?)])
  func importThenExportGivesTheSameBack(setUp: String, key: String?, pageSize: Int?) async throws {
    let fixture = try await Fixture(configuration: .with { _ in })
    let (source, target) = (fixture.directory["in.db"], fixture.directory["out.db"])
    try Connection.plain("\(setUp); \(Self.everything)", at: source)
    var options = Self.options
    options.cipher = key.map {
      SQLCipherSource(
        key: SQLCipherKey($0), pageSize: pageSize, iterations: pageSize.map { _ in 10 })
    }
    try await fixture.vault.importDatabase(at: source, options: options)
    #expect(
      try await fixture.vault.export(to: target, options: ExportOptions(allowsPlaintext: true))[
        "gaps"] == 2)
    #expect(try Self.view(of: target) == Self.view(of: source, setUp: setUp))
    #expect(try await fixture.vault.verify(with: fixture.passphrase).problems == [])
  }

  @Test func aDumpComesInAndAnEncryptedFileGoesOut() async throws {
    let fixture = try await Fixture(configuration: .with { _ in })
    let (source, target) = (fixture.directory["in.db"], fixture.directory["out.db"])
    try Connection.plain(Self.everything, at: source)
    let dump = try await Subprocess.run(["sqlcipher", source, ".dump --preserve-rowids"]).output
    for (bad, code) in [
      (String(dump.dropLast(8)), CofferError.Code.invalidInput),
      ("ATTACH '\(target)' AS x KEY '';", .refused), ("VACUUM INTO '\(target)';", .refused),
    ] {
      #expect(
        await failure {
          try await fixture.vault.importDatabase(
            at: fixture.directory.write(bad.utf8, to: "bad.sql"))
        }?.code == code)
    }
    try await fixture.vault.importDatabase(
      at: fixture.directory.write(dump.utf8, to: "dump"), options: Self.options)
    try await fixture.vault.export(
      to: target, options: ExportOptions(key: SQLCipherKey("it's a key")))
    #expect(
      try Self.view(of: target, setUp: "PRAGMA key = 'it''s a key'", versions: false).dropFirst()
        == Self.view(of: source, versions: false).dropFirst())
    var wrong = ImportOptions()
    wrong.cipher = SQLCipherSource(key: SQLCipherKey("another"), iterations: 1)
    #expect(
      await failure { try await fixture.vault.importDatabase(at: target, options: wrong) }?.code
        == .wrongPassphrase)
    #expect(try FileSystem.list(fixture.vault.path).allSatisfy { !$0.hasPrefix("scratch") })
  }

  @Test func thePolicyDecidesBeforeAnythingIsWritten() async throws {
    let fixture = try await Fixture.pharmacy()
    let (vault, path) = (fixture.vault, fixture.directory["out.csv"])
    for table in ["patients", "medication"] {
      #expect(
        await failure { try await vault.export(to: path, options: ExportOptions(tables: [table])) }?
          .code == .refused)
    }
    #expect(
      await failure {
        try await vault.export(
          to: fixture.file("in.csv"), options: ExportOptions(tables: ["medicines"]))
      }?.code == .invalidInput)
    await vault.lock()
    #expect(
      await failure {
        try await vault.export(
          to: fixture.directory["all.db"], options: ExportOptions(allowsPlaintext: true))
      }?.code == .locked)
    #expect(try FileSystem.list(fixture.directory.path) == ["device-key", "vault"])
    try await vault.export(to: path, options: ExportOptions(tables: ["medicines"]))
    var options = ExportOptions(tables: ["orders"], allowsPlaintext: true)
    #expect(
      await failure { try await vault.export(to: path, options: options) }?.code == .alreadyExists)
    options.replaces = true
    try await vault.export(to: path, options: options)
    #expect(try await vault.auditLog().filter { $0.event == .export }.map(\.table) == ["orders"])
    #expect(!FileSystem.isOpenToOthers(path))
  }

  @Test(arguments: ["csv", "tsv", "json", "jsonl"])
  func textGoesOutAndComesBack(format: String) async throws {
    let table = "(i INTEGER, r REAL, t TEXT, b BLOB)"
    let fixture = try await Fixture(
      schema: classed("@low CREATE TABLE t \(table); @low CREATE TABLE u \(table)"),
      seed: [
        .sql(
          "INSERT INTO t VALUES (-9223372036854775808, 0.1 + 0.2, '00601', x'00ff'), (NULL, 1e300, '', NULL), (1, -2, ' a,\"b\";' || char(13, 10, 9) || 'é', x'41'), (2, 9e999, '=1', NULL)"
        )
      ])
    var options = ExportOptions(tables: ["t"])
    options.guardsFormulas = false
    try await fixture.vault.export(to: fixture.directory["t.\(format)"], options: options)
    try await fixture.vault.importRows(from: fixture.directory["t.\(format)"], into: "u")
    #expect(
      try await fixture.vault.read {
        try $0.fetchAll("SELECT * FROM t") == $0.fetchAll("SELECT * FROM u")
      })
  }

  @Test func formulasStayText() async throws {
    let notices = Recorder<Notice>()
    let fixture = try await Fixture(
      schema: classed("@low CREATE TABLE t (\"=v\")"),
      seed: [
        .sql("INSERT INTO t VALUES ('=1+1'), ('@x'), (' +cmd'), ('-2+3'), ('-2.50'), (-2), ('a=b')")
      ], configuration: .with { $0.onNotice = notices.add })
    try await fixture.vault.export(to: fixture.directory["t.csv"], options: ExportOptions())
    #expect(
      try Data(contents(fixture.directory["t.csv"])).text
        == "'=v\n'=1+1\n'@x\n' +cmd\n'-2+3\n-2.50\n-2\na=b\n")
    #expect(
      notices.values.filter { $0.kind == .formulasGuarded }.map { $0.description.prefix(7) } == [
        "4 cells"
      ])
  }
}
