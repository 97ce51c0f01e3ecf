import Foundation
import TestSupport
import Testing

@Suite struct LintTests {
  static let first = "@middle CREATE TABLE a (n, m CHECK (m > 0));\n-- migrate:down\nDROP TABLE a"

  @Test func theExampleIsClean() async throws {
    #expect(try await Migrations(directory: pharmacySchemas).lint().isEmpty)
  }

  @Test(arguments: [
    (
      "CREATE TABLE b (n);\nCREATE TABLE c (n);\n-- migrate:down\nDROP TABLE b; DROP TABLE c",
      ["missing-class:1", "missing-class:2"]
    ),
    (
      "-- coffer:class highly-sensitive\nCREATE TABLE b (n);\n-- migrate:down\nDROP TABLE b",
      ["missing-retention:2"]
    ),
    (
      "-- coffer:class consumer-grade\nCREATE TABLE b (email);\n-- migrate:down\nDROP TABLE b",
      ["suspicious-column"]
    ),
    ("\nDROP TABLE a;\n-- migrate:down\nCREATE TABLE a (\"N\", m check(m>0))", ["destructive:2"]),
    ("DROP TABLE a;\n-- migrate:down\nCREATE TABLE a (n, m)", ["destructive:1", "bad-down"]),
    ("ALTER TABLE a DROP n;\n-- migrate:down\nALTER TABLE a ADD n", ["destructive:1"]),
    ("DELETE FROM a", ["destructive:1", "no-down"]),
    ("ALTER TABLE a ADD k NOT NULL;\n-- migrate:down\nALTER TABLE a DROP k", ["fails-with-rows:1"]),
    ("CREATE INDEX i ON a (n);\n-- migrate:down\nSELECT 1", ["bad-down"]),
    ("CREATE INDEX i ON a (n);\n-- migrate:down\nDROP INDEX j", ["bad-down:3"]),
    (
      "-- coffer:reclassify a consumer-grade\n-- migrate:down\n-- coffer:reclassify a sensitive",
      ["destructive:1"]
    ),
    ("\nSELEC 1", ["failure:2"]), ("-- coffer:klass sensitive\nCREATE TABLE b (n)", ["failure:1"]),
    (
      "@low CREATE TABLE b (n); CREATE TRIGGER g AFTER INSERT ON a BEGIN INSERT INTO b VALUES (NEW.n); END",
      ["refused", "no-down"]
    ),
    (
      "@middle CREATE TABLE t (n, m); INSERT INTO t SELECT * FROM a; DROP TABLE a; ALTER TABLE t RENAME TO a",
      ["no-down"]
    ),
  ])
  func finds(second: String, expected: [String]) async throws {
    let findings = try await Migrations(embedding: [
      "1_a.sql": classed(Self.first), "2_b.sql": classed(second),
    ]).lint()
    #expect(
      findings.map { "\($0.kind)" + ($0.line.map { ":\($0)" } ?? "") } == expected, "\(findings)")
    #expect(findings.hasOnly { $0.path == "2_b.sql" })
  }
}
