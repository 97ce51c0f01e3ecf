import Foundation
import TestSupport
import Testing

func parsed(_ json: String) throws -> [String: Any] {
  try #require(try JSONSerialization.jsonObject(with: Data(json.utf8)) as? [String: Any])
}

@Suite struct PolicyCLITests {
  @Test func importClassifiesAndNamesTheWayOut() async throws {
    let coffer = try Workspace()
    try await coffer.ok("init", "--kdf-cost", "test")
    let source = coffer.directory["shop.db"]
    try Connection.plain(
      """
      CREATE TABLE users (id INTEGER PRIMARY KEY, email, password); INSERT INTO users VALUES (1, 'a@example.org', 'hunter2');
      CREATE INDEX by_password ON users (password);
      CREATE TABLE parts (sku); INSERT INTO parts VALUES ('4111111111111111'); CREATE TABLE colours (name)
      """, at: source)
    let proposals = try await coffer.with(["COFFER_VAULT": "/nowhere"]).ok(
      "classify", source, "--json")
    #expect(
      proposals.contains(#"{"name":"users","class":"prohibited","findings":[{"kind":"password""#)
        && !proposals.contains("hunter2"))

    let refused = try await coffer.run("import", source, "--class", "parts=consumer-grade")
    #expect(refused.status == 5 && !refused.errors.contains(#/hunter2|4111/#))
    for wayOut in [
      "--drop-column users.password", "--class parts=highly-sensitive",
      "--allow parts.sku=card-number",
    ] {
      #expect(refused.errors.contains(wayOut))
    }
    #expect(try await coffer.ok("audit").contains("refusal"))
    let report = try await coffer.ok(
      "import", source, "--drop-column", "users.password", "--allow", "parts.sku=card-number")
    #expect(
      report.contains(#/users +sensitive .*email/#) && report.contains(#/parts +consumer-grade/#))
    #expect(
      try await coffer.ok("sql", "--csv", "SELECT * FROM users") == "id,email\n1,a@example.org\n")
  }

  @Test func flowGuardMaskingAndAudit() async throws {
    let coffer = try await Workspace.pharmacy()
    let copy = "INSERT INTO settings SELECT 'last', name FROM patients"
    #expect(try await coffer.run("sql", copy).status == 5)
    try await coffer.ok("sql", copy, "--declassify", "shown on the till")
    try await coffer.ok(
      "sql", "INSERT INTO cards (patient_id, number) VALUES (1, '4111111111111111')")
    let query = "SELECT number, 0 + number, 0.0 + number, CAST(number AS BLOB) AS b FROM cards"
    #expect(try await !coffer.ok("sql", query).contains(#/41111|343131/#))
    #expect(try await coffer.ok("sql", query, "--reveal").contains("4111111111111111"))
    #expect(try await coffer.ok("audit", "--locked").contains(#/declassify +1 +shown on the till/#))
    try await coffer.ok("audit", "--verify")
    try flipByte(at: 5_000, in: coffer.directory["vault/audit.db"])
    try flipByte(at: 9_000, in: coffer.directory["vault/audit.db"])
    #expect(try await coffer.run("audit", "--verify").status == 6)
  }

  @Test func records() async throws {
    let coffer = try await Workspace.pharmacy()
    let card = #"{"z":1.50,"card":"4111111111111111"}"#
    #expect(try await coffer.run("record", "put", "pay", input: card).status == 5)
    let receipt = try parsed(
      await coffer.ok(
        "record", "put", "pay", "p1", "--retain", "90d", "--subject", "patients:1", "--json",
        input: card))
    #expect(receipt["class"] as? String == "highly-sensitive")
    #expect(try await coffer.ok("record", "get", "pay", "p1") == card + "\n")
    #expect(try await coffer.run("record", "get", "pay", "p1", "--locked").status == 4)
    #expect(try await coffer.run("record", "get", "pay", "p2").status == 1)
    #expect(
      try parsed(await coffer.ok("record", "list", "pay", "--locked", "--json"))["partial"] as? Bool
        == true)
    try await coffer.ok("record", "delete", "pay", "p1")
  }

  @Test func eraseShowsCountsFirstAndPurgeReports() async throws {
    let coffer = try await Workspace.pharmacy()
    try await coffer.ok(
      "sql", "INSERT INTO location_log VALUES (1, 0, 0, '2001-01-01'), (2, 0, 0, 'soon')")
    #expect(try parsed(await coffer.ok("purge", "--json"))["deleted"] as? Int == 1)
    #expect(try await coffer.run("erase", "patients:1", "--yes", "--locked").status == 4)
    let unconfirmed = try await coffer.run("erase", "patients:1")
    #expect(unconfirmed.status == 2 && unconfirmed.errors.contains(#/patients +1/#))
    try await coffer.ok("erase", "patients:1", "--dry-run")
    try await coffer.ok("erase", "patients:1", "--yes")
    #expect(try await coffer.run("erase", "patients:1", "--yes").status == 1)
  }

  @Test func vaultWithNoPassphraseIsPurgedToo() async throws {
    let coffer = try Workspace()
    let schema =
      "-- coffer:class consumer-grade\n-- coffer:retain 1 day after at\nCREATE TABLE t (at); INSERT INTO t VALUES ('2001-01-01')"
    try coffer.directory.write(schema.utf8, to: "S/1_t.sql")
    try await coffer.ok("init", "--no-passphrase")
    try await coffer.ok("migrate", "--schemas", coffer.directory["S"])
    let outcome = try await coffer.run("sql", "--json", "SELECT * FROM t")
    #expect(
      outcome.output == "[]\n" && outcome.errors.contains("has no passphrase"), "it was given one")
    #expect(
      try await coffer.run("status", "--passphrase-file", coffer.directory["passphrase"]).status
        == 3)
  }

  @Test func reportKeepsNamesAsText() async throws {
    let coffer = try await Workspace.pharmacy()
    let source = coffer.directory["odd.db"]
    try Connection.plain("CREATE TABLE \"<script>alert(1)</script>\" (diagnosis)", at: source)
    try await coffer.ok("import", source, "--default-class", "consumer-grade")
    let page = try await coffer.ok("report", "--html")
    #expect(
      !page.contains("<script") && page.contains("&#60;script&#62;")
        && !page.contains(#/src=|href=|Test Patient/#))
    let tables = try #require(
      try parsed(await coffer.ok("report", "--json", "--locked"))["tables"] as? [[String: Any]])
    #expect(
      tables.first?["retention"] as? String == "90 days after created_at"
        && tables.first?["rows"] is NSNull)
    #expect(try await coffer.ok("report").contains("suggests health data"))
    #expect(try await coffer.run("report", source).status == 1)
  }
}
