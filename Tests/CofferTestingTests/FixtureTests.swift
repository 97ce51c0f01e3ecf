import Foundation
import TestSupport
import Testing

@Suite struct FixtureTests {
  @Test func seedsOfEveryKind() async throws {
    let scratch = try ScratchDirectory()
    try Connection.plain(
      "CREATE TABLE orders (patient_id, total_cents); INSERT INTO orders VALUES (5, 100); CREATE TABLE patients (id, name); INSERT INTO patients VALUES (5, 'E')",
      at: scratch["rows.db"])
    let fixture = try await Fixture(
      migrations: pharmacySchemas,
      seed: [
        .sql("INSERT INTO patients (name) VALUES ('A')"), .csv("name\nB\n", into: "patients"),
        .json(#"[{"name": "C"}]"#, into: "patients"),
        .file(scratch.write("name,born\nD,\n".utf8, to: "patients.csv")), .file(scratch["rows.db"]),
        .file(scratch.write("UPDATE patients SET name = lower(name)".utf8, to: "last.sql")),
      ])
    #expect(
      try await fixture.vault.lines(
        "SELECT group_concat(name, ''), (SELECT count(*) FROM orders) FROM patients") == ["abcde|1"]
    )
    #expect(
      await failure { try await fixture.seed([.csv("name\nB\n", into: "patient")]) }?.code == .sql)
    #expect(
      try await Fixture(seed: [.file(scratch["rows.db"])]).vault.lines("SELECT name FROM patients")
        == ["E"])
  }

  @Test func copiesAreIndependentAndFollowTheirFiles() async throws {
    let scratch = try ScratchDirectory()
    for column in ["a", "b"] {
      try scratch.write("-- coffer:class sensitive\nCREATE TABLE t (\(column))".utf8, to: "1_t.sql")
      for _ in 0..<2 {
        let fixture = try await Fixture(
          migrations: scratch.path, seed: [.sql("INSERT INTO t (\(column)) VALUES (1)")])
        #expect(try await fixture.vault.lines("SELECT * FROM t") == ["1"])
      }
    }
  }

  @Test func anEarlierMigration() async throws {
    let fixture = try await Fixture(migrations: pharmacySchemas, upTo: "1")
    #expect(await failure { try await fixture.vault.lines("SELECT * FROM cards") }?.code == .sql)
    #expect(try await fixture.vault.migrate(from: pharmacySchemas).count == 3)
  }

  @Test func theClockDrivesRetention() async throws {
    let fixture = try await Fixture.pharmacy()
    for (days, left) in [(89, "1"), (2, "0")] {
      fixture.clock.advance(days: days)
      try await fixture.vault.purge()
      #expect(try await fixture.vault.lines("SELECT count(*) FROM cards") == [left])
    }
  }
}
