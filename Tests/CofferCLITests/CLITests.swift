import Foundation
import TestSupport
import Testing

@Suite struct CLITests {
  @Test func exitCodes() async throws {
    let coffer = try await Workspace.pharmacy()
    let wrong = try coffer.directory.write("not the passphrase".utf8, to: "wrong")
    let cases: [([String], Int32)] = [
      (["sql", "SELEKT"], 1),
      (["sql", "INSERT INTO cards (patient_id, number) VALUES (9, 'x')"], 1),
      (["status", "--vault", coffer.directory["nowhere"]], 1), (["init"], 1),
      (["key", "export", "nothing"], 1),
      ([], 2), (["migrat"], 2), (["key"], 2), (["sql", "--jsno"], 2), (["import"], 2),
      (["sql", "a", "b"], 2),
      (["import", "x", "--class", "t=secret"], 2), (["sql", "--passphrase", "x"], 2),
      (["status", "--vault"], 2),
      (["sql", "SELECT 1", "--passphrase-file", wrong], 3),
      (["sql", "--locked", "SELECT * FROM patients"], 4),
      (["sql", "SELECT * FROM medicines", "--locked"], 4),
      (["key", "export", "patients", "--locked"], 4),
      (["sql", "--locked", "-- note\nSELECT * FROM settings"], 0),
      (["sql", "PRAGMA rekey = 'x'"], 5), (["sql", "CREATE TABLE t (a)"], 5),
      (
        [
          "init", "--vault", coffer.directory["new"], "--passphrase-file",
          try coffer.directory.write("short".utf8, to: "weak"),
        ], 5
      ),
      (["status", "--check"], 0), (["status", "--check", "--schemas", coffer.directory.path], 8),
      (["migrate", "--schemas", coffer.directory.path], 8),
    ]
    for (arguments, status) in cases {
      let outcome = await (try coffer.start(arguments)).finish()
      #expect(
        outcome.status == status && outcome.errors.isEmpty == (status == 0),
        "\(arguments): \(outcome.errors)")
    }
    try flipByte(at: 50, in: coffer.directory["vault/sensitive.complete.db"])
    #expect(try await coffer.run("sql", "SELECT * FROM patients").status == 6)
    #expect(try await coffer.run("status").status == 6)
  }

  @Test func sqlIsOneTransactionAndPrintsThreeWays() async throws {
    let coffer = try await Workspace.pharmacy()
    #expect(
      try await coffer.run("sql", input: "DELETE FROM patients;\nSELEKT").errors.contains("Line 2"))
    let query =
      "SELECT 0; SELECT name, 1.0 AS r, x'00ff' AS b, NULL AS n, 'a,\"' || char(27) AS n FROM patients"
    #expect(
      try await coffer.ok("sql", query, "--json")
        == #"[{"name":"Test Patient","r":1.0,"b":"00ff","n":null,"n:1":"a,\"\u001b"}]"# + "\n")
    #expect(
      try await coffer.ok("sql", "--csv", input: query)
        == "name,r,b,n,n\nTest Patient,1.0,00ff,,\"a,\"\"\u{1B}\"\n")
    #expect(
      try await coffer.ok("sql", query).hasSuffix("Test Patient  1.0  x'00ff'  NULL  a,\"\\u{1b}\n")
    )
    #expect(try await coffer.ok("sql", "--json", "DELETE FROM patients") == "[]\n")
  }

  @Test func shellLocksUnlocksAndGoesOnAfterErrors() async throws {
    let coffer = try await Workspace.pharmacy()
    let shell = try coffer.start(["shell", "--json"])
    func reply(to line: String) async -> String {
      shell.send(line)
      return await shell.readLine()
    }
    #expect(await reply(to: ".lock") == "locked")
    #expect(
      await reply(to: "SELECT name FROM patients;\nSELECT name\nFROM medicines;")
        == #"[{"name":"Aspirin"}]"#)
    try coffer.directory.write("changed meanwhile".utf8, to: "passphrase")
    #expect(await reply(to: ".unlock\n.status").hasPrefix(#"{"state":"locked""#))
    try coffer.directory.write(Fixture.passphraseText.utf8, to: "passphrase")
    let rest = await shell.finish(input: Array(".unlock\nSELECT name FROM patients".utf8))
    #expect(
      rest.lines.suffix(2) == ["unlocked", #"[{"name":"Test Patient"}]"#] && rest.status == 0)
    #expect(
      rest.errors.contains("Table patients is locked") && rest.errors.contains("Wrong passphrase"))
    #expect(try await coffer.run("shell", "--locked", input: "SELECT * FROM patients;").status == 4)
  }

  @Test func shellCommitsOnlyAtCommit() async throws {
    let coffer = try await Workspace.pharmacy()
    let outcome = try await coffer.run(
      "shell",
      input: """
        BEGIN; INSERT INTO settings VALUES ('a', 1); SELEKT; COMMIT;
        BEGIN; INSERT INTO settings VALUES ('b', 1); ROLLBACK;
        .tables
        .schema cards
        BEGIN; INSERT INTO settings VALUES ('c', 1);
        """)
    #expect(
      outcome.status == 1 && outcome.output.contains("location_log")
        && outcome.output.contains("REFERENCES patients"))
    #expect(try await coffer.ok("sql", "--csv", "SELECT name FROM settings") == "name\na\n")
  }

  @Test func secondProcessWaitsThenNamesTheHolder() async throws {
    let coffer = try await Workspace.pharmacy()
    let holder = try coffer.start(["shell"])
    holder.send(
      "BEGIN; SELECT 1; WITH RECURSIVE r AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT count(*) FROM r;"
    )
    _ = await holder.readLine()
    let refused = try await coffer.run("sql", "SELECT 1", "--wait", "0.1")
    #expect(refused.status == 7 && refused.errors.contains("process \(holder.pid) (coffer)"))
    let patient = try coffer.start(["sql", "SELECT 1", "--wait", "600"])
    kill(holder.pid, SIGKILL)
    #expect(await patient.finish().status == 0)
  }

  @Test func twoProcessesMigrateEachStepOnce() async throws {
    let coffer = try Workspace()
    try await coffer.ok("init", "--kdf-cost", "test")
    let first = Task { try await coffer.ok("migrate", "--wait", "600") }
    let second = Task { try await coffer.ok("migrate", "--wait", "600") }
    #expect(try await (first.value + second.value).ranges(of: "Applied").count == 4)
  }

  @Test func sqlcipherShellOpensACompartmentWithTheExportedKey() async throws {
    let coffer = try await Workspace.pharmacy()
    let key = try JSONDecoder().decode(
      [String: String].self, from: Data(await coffer.ok("key", "export", "patients", "--json").utf8)
    )
    let outcome = try await Subprocess.run(
      ["sqlcipher", coffer.directory["vault/" + key["file"]!]],
      input: Array("PRAGMA key = \"x'\(key["key"]!)'\"; SELECT name FROM patients;".utf8))
    #expect(outcome.lines.last == "Test Patient")
    #expect(try await coffer.ok("sql", "--csv", "SELECT count(*) AS n FROM patients") == "n\n1\n")
  }

  @Test func passphraseSources() async throws {
    let coffer = try await Workspace.pharmacy().with(["COFFER_PASSPHRASE_FILE": nil])
    #expect(try await coffer.run("sql", "SELECT 1").status == 4)
    #expect(try await coffer.ok("status").contains("before-first-unlock"))
    try await coffer.with(["COFFER_PASSPHRASE": Fixture.passphraseText]).ok(
      "sql", "SELECT * FROM cards")
    try coffer.directory.write(Fixture.passphraseText.utf8, to: "credentials/coffer.passphrase")
    try await coffer.with(["CREDENTIALS_DIRECTORY": coffer.directory["credentials"]]).ok(
      "sql", "SELECT * FROM cards")
  }

  @Test func forgottenPassphraseIsResetWithTheRecoveryKey() async throws {
    let coffer = try await Workspace.pharmacy()
    let key = try coffer.directory.write(await coffer.ok("recovery-key").utf8, to: "recovery")
    #expect(try await coffer.run("recovery-key").status == 2, "replacing it needs --yes")
    for guess in 1...6 {
      let outcome = try await coffer.run(
        "sql", "SELECT 1", "--passphrase-file",
        coffer.directory.write("guess \(guess) ".utf8, to: "guess"))
      #expect(
        outcome.status == 3
          && outcome.errors.contains(guess < 6 ? "ends with a space" : "Try again in"))
    }
    let new = try coffer.directory.write("another walrus 93 meadow anvil".utf8, to: "new")
    try await coffer.ok("passwd", "--passphrase-file", key, "--new-passphrase-file", new)
    #expect(try await coffer.run("sql", "SELECT 1").status == 3)
    #expect(
      try await coffer.run("passwd", "--remove", "--yes", "--passphrase-file", new).status == 5)
    #expect(try await coffer.run("passwd", "--passphrase-file", new).status == 2)
  }

  @Test func doctorNamesEachConcernWithItsRemedy() async throws {
    let coffer = try await Workspace.pharmacy()
    chmod(coffer.directory["vault"], 0o755)
    let findings = try #require(
      try parsed(await coffer.ok("doctor", "--json"))["findings"] as? [[String: String]])
    let checks = Set(findings.compactMap { $0["check"] })
    #expect(
      checks.isSuperset(of: ["test-cost", "stored-passphrase", "loose-permissions"])
        && !checks.contains("core-dumps"))
    #expect(findings.hasOnly { $0["remedy"]?.isEmpty == false })
    #expect(try await coffer.run("doctor", "--check").status == 5)
  }

  @Test func deviceKeyIsFoundWhereItWasMadeAndIsNotNeeded() async throws {
    let coffer = try await Workspace.pharmacy()
    let moved = coffer.with(["XDG_STATE_HOME": coffer.directory["other"]])
    try await moved.ok("sql", "--locked", "SELECT * FROM settings")
    try FileManager.default.removeItem(atPath: coffer.directory["state"])
    #expect(try await moved.run("sql", "--locked", "SELECT * FROM settings").status == 4)
    let outcome = try await moved.run("sql", "SELECT name FROM patients")
    #expect(
      outcome.output.contains("Test Patient")
        && outcome.errors.contains("Enrolled a new device key"))
    try await moved.ok("sql", "--locked", "SELECT * FROM settings")
  }

  @Test func everyVerbHasHelpAndValidJSON() async throws {
    let coffer = try Workspace()
    let source = coffer.directory["source.db"]
    try Connection.plain("CREATE TABLE \"a=b\" (x); INSERT INTO \"a=b\" VALUES (1)", at: source)
    let runs = [
      ["init", "--kdf-cost=test"], ["migrate"], ["status"],
      ["import", source, "--class", "a=b=sensitive"],
      ["key", "export", "--all"], ["sql", "SELECT 1"], ["help"],
    ]
    for arguments in runs {
      let outcome = await (try coffer.start(arguments + ["--json"])).finish()
      #expect(
        outcome.status == 0
          && (try? JSONSerialization.jsonObject(with: Data(outcome.output.utf8))) != nil,
        "\(arguments)")
      #expect(await (try coffer.start(arguments + ["--help"])).finish().output.contains("Example:"))
    }
  }
}
