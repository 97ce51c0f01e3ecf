import Foundation
import TestSupport
import Testing

@Suite struct CrashTests {
  @Test(arguments: Fault.allCases)
  func threeClassCommitIsNeverTorn(fault: Fault) async throws {
    let count = try await CrashRig().failEachOperation(of: "commit", with: fault) {
      try await CrashRig.expectWhole($0, $1)
    }
    #expect(count > 20)
  }

  @Test(
    arguments: ["commit", "spill", "rolledBackSpill", "undoneSpill"],
    isTorture ? Fault.allCases : [.kill, .unevenPowerCut])
  func commitAfterAnEarlierCrashIsNeverTorn(scenario: String, fault: Fault) async throws {
    let rig = try await CrashRig()
    try await rig.prepare("leaveLogs")
    #expect(try FileSystem.stamp(of: rig.template.file("sensitive.complete.db-wal"))!.size > 0)
    let count = try await rig.failEachOperation(of: scenario, with: fault, step: 3) {
      try await CrashRig.expectWhole($0, $1, atLeast: 1)
    }
    #expect(count > (scenario == "spill" ? 100 : 20))
  }

  @Test(arguments: Fault.slice)
  func recoveryItselfCanBeInterrupted(fault: Fault) async throws {
    let rig = try await CrashRig()
    try await rig.prepare("leaveLogs")
    // The last operation at which a kill leaves the record: every file has the commit by then.
    var (number, torn) = (0, 0)
    try await rig.failEachOperation(of: "commit", with: .kill) { directory, _ in
      number += 1
      if try contents(directory + "/vault/intent").starts(with: "COFFERIN".utf8) { torn = number }
    }
    try await rig.prepare("commit", "\(Fault.kill.rawValue)", "\(torn)")
    try #require(try contents(rig.template.file("intent")).starts(with: "COFFERIN".utf8))
    try await rig.failEachOperation(of: "recover", with: fault) {
      try await CrashRig.expectWhole($0, $1, atLeast: 1)
    }
  }

  @Test(arguments: [
    (Fault.kill, ["write", "intent"]), (.powerCut, ["sync", "intent"]),
    (.powerCut, ["sync", "-wal"]),
  ])
  func theTestNoticesAMissingSafeguard(fault: Fault, sabotage: [String]) async throws {
    var broken = 0
    try await CrashRig().failEachOperation(of: "commit", with: fault, sabotage: sabotage) {
      if try await !CrashRig.isWhole($0, $1) { broken += 1 }
    }
    #expect(broken > 0)
  }

  @Test(arguments: Fault.slice)
  func migrationAppliesWhollyOrNotAtAll(fault: Fault) async throws {
    let rig = try await CrashRig()
    try rig.template.directory.write(
      """
      -- coffer:class sensitive
      -- coffer:protection until-first-unlock
      CREATE TABLE extra (n REFERENCES high);
      ALTER TABLE middle ADD COLUMN note DEFAULT 'new';
      """.utf8, to: "Schemas/2_more.sql")
    try await rig.failEachOperation(of: "migrate", with: fault, step: 5) { directory, lines in
      try await CrashRig.withVault(in: directory) { vault in
        let isApplied = try await vault.status().appliedMigrations.count == 2
        #expect(isApplied || !lines.contains("acknowledged"))
        #expect(
          (await failure { try await vault.lines("SELECT note FROM middle") } == nil) == isApplied)
        #expect(try await vault.migrate(from: directory + "/Schemas").count == (isApplied ? 0 : 1))
        #expect(try await vault.lines("SELECT count(*) FROM extra") == ["0"])
      }
    }
  }

  @Test(arguments: Fault.allCases)
  func exactlyOnePassphraseWorksAfterAnInterruptedChange(fault: Fault) async throws {
    try await CrashRig().failEachOperation(of: "changePassphrase", with: fault) {
      directory, lines in
      let copies = try KeybagFiles(directory: Directory(directory + "/vault")).load()
      #expect(copies.rival == nil, "no stale copy lies beside a new one")
      let vault = try Vault.open(
        at: directory + "/vault",
        configuration: .with {
          ($0.allowsTestKDFCost, $0.deviceKeyPath) = (true, directory + "/device-key")
        })
      let oldWorks =
        await failure { try await vault.unlock(Passphrase(Fixture.passphraseText)) } == nil
      let newWorks =
        await failure { try await vault.unlock(Passphrase(Fixture.passphraseText + " anew")) }
        == nil
      #expect(oldWorks != newWorks)
      #expect(newWorks ? !lines.contains("failed io") : !lines.contains("acknowledged"))
      await vault.close()
    }
  }

  @Test func commitThatReportsFailureNeverTakesEffect() async throws {
    let rig = try await CrashRig()
    try await rig.prepare("commit")
    try await rig.failEachOperation(of: "oneFile", with: .ioError) { directory, lines in
      let rows = try await CrashRig.withVault(in: directory) {
        try await $0.lines("SELECT padding FROM middle WHERE n = 1")
      }
      #expect((rows == ["changed"]) == lines.contains("acknowledged"))
    }
  }

  @Test(arguments: Fault.slice)
  func erasureAndAMovingRecordAreAllOrNothing(fault: Fault) async throws {
    let rig = try await CrashRig()
    try await rig.prepare("commit")
    _ = try await CrashRig.withVault(in: rig.template.directory.path) { vault in
      try await vault.records.put(["email": "x"], in: "notes")
      return try await vault.records.put(
        ["a": 1], in: "notes", id: "n",
        options: RecordOptions(subject: Subject(table: "middle", key: 1)))
    }
    for scenario in ["erase", "moveRecord"] {
      try await rig.failEachOperation(of: scenario, with: fault, step: 5) { directory, lines in
        try await CrashRig.withVault(in: directory) { vault in
          let people = try await vault.lines("SELECT n FROM middle WHERE n = 1").count
          let copies = try await vault.records.list("notes").records.filter { $0.id == "n" }
          #expect(copies.count == people)
          #expect(
            !lines.contains("acknowledged")
              || !copies.contains { $0.classification == .consumerGrade })
          try await vault.verifyAuditLog(with: Passphrase(Fixture.passphraseText))
        }
      }
    }
  }

  @Test(arguments: Fault.slice)
  func importIsAllOrNothing(fault: Fault) async throws {
    let rig = try await CrashRig()
    try Connection.plain(
      """
      CREATE TABLE people (id INTEGER PRIMARY KEY); INSERT INTO people VALUES (1);
      CREATE TABLE visits (person REFERENCES people); INSERT INTO visits VALUES (1);
      """, at: rig.template.directory["source.db"])
    try await rig.failEachOperation(of: "importDatabase", with: fault, step: 5) {
      directory, lines in
      try await CrashRig.withVault(in: directory) { vault in
        let tables = try await vault.status().files.flatMap(\.tables)
        guard tables.count != 3 || lines.contains("acknowledged") else { return }
        #expect(try await vault.lines("SELECT * FROM people JOIN visits") == ["1|1"])
      }
    }
  }

  @Test(arguments: Fault.allCases)
  func interruptedCreationLeavesAVaultOrRoomForOne(fault: Fault) async throws {
    let rig = try await CrashRig()
    try FileManager.default.removeItem(atPath: rig.template.directory["vault"])
    try FileSystem.remove(rig.template.directory["device-key"])
    try await rig.failEachOperation(of: "create", with: fault, step: 7) { directory, lines in
      guard let error = await failure({ try await CrashRig.withVault(in: directory) { _ in } })
      else { return }
      #expect(error.code == .notFound && !lines.contains("acknowledged"))
      let again = try await Subprocess.run([Subprocess.product("TestChild"), "create", directory])
      #expect(again.lines.contains("acknowledged"))
    }
  }

  @Test(arguments: Fault.allCases)
  func keybagSurvivesAnInterruptedRewrite(fault: Fault) async throws {
    let rig = try await CrashRig()
    try await rig.prepare("commit")
    try FileSystem.remove(rig.template.directory["device-key"])
    let count = try await rig.failEachOperation(of: "enrol", with: fault) { directory, lines in
      try await CrashRig.expectWhole(directory, lines, atLeast: 1)
      #expect(
        try contents(directory + "/vault/keybag") == contents(directory + "/vault/keybag.copy"))
    }
    #expect(count > 10)
  }
}
