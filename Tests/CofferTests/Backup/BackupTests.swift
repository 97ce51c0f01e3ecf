import Foundation
import TestSupport
import Testing

extension Fixture {
  /// Restores a backup as another machine would, and unlocks it.
  func restored(_ backup: String, with secret: Passphrase? = nil) async throws -> Vault {
    let (path, secret) = (directory["restored-\(UUID())/vault"], secret ?? passphrase)
    try await Vault.restore(from: backup, to: path, passphrase: secret)
    var elsewhere = configuration
    elsewhere.deviceKeyPath = path + ".key"
    return try await Vault.open(at: path, unlockingWith: secret, configuration: elsewhere)
  }
}

@Suite struct BackupTests {
  @Test func whatAKilledBackupLeftDoesNotOutliveAnErasureOrAnOpening() async throws {
    let fixture = try await Fixture.pharmacy()
    let path = fixture.file("scratch-0123456789abcdef")
    try overwrite(path, with: [1])
    try await fixture.vault.erase(Subject(table: "patients", key: 1))
    #expect(try FileSystem.kind(of: path) == nil)
    try overwrite(path, with: [1])
    try await fixture.restart()
    #expect(try FileSystem.kind(of: path) == nil)
  }

  @Test func everythingComesBackWithThePassphraseOrTheRecoveryKeyAlone() async throws {
    let fixture = try await Fixture.pharmacy()
    let vault = fixture.vault
    let recovery = try await vault.makeRecoveryKey(with: fixture.passphrase)
    try await vault.records.put(["email": "a@example.org"], in: "c", id: "1")
    try await vault.files.put(Data("scan"), as: "f", options: FileOptions(.highlySensitive))
    try await vault.keychain.add(
      Data("token"),
      as: KeychainItem(service: "s", account: "a", kind: .token, accessibility: .whenUnlocked))
    let operatorsVault = try await fixture.second { $0.leavesLeaseWhenIdle = true }
    await vault.lock()
    try await vault.append(["event": "sealed"], to: "counter_log")
    #expect(await failure { try await vault.backUp(to: fixture.directory["b"]) }?.code == .locked)
    try await operatorsVault.backUp(to: fixture.directory["b"])
    #expect(
      await failure { try await operatorsVault.backUp(to: fixture.directory["b"]) }?.code
        == .alreadyExists)
    #expect(try !contents(fixture.directory["b"]).holds(Array("sensitive".utf8)))

    for secret in [fixture.passphrase, Passphrase(recovery.text)] {
      let copy = try await fixture.restored(fixture.directory["b"], with: secret)
      #expect(
        try await copy.lines("SELECT *, (SELECT event FROM counter_log) FROM medication") == [
          "Test Patient|Amoxicillin|500 mg|sealed"
        ])
      #expect(try await copy.records.get(id: "1", in: "c") != nil)
      #expect(
        try await [copy.files.get("f")?.text, copy.keychain.get(service: "s", account: "a")?.text]
          == ["scan", "token"])
      #expect(try await copy.verify(with: secret).problems == [])
    }
    #expect(
      await failure {
        try await fixture.restored(fixture.directory["b"], with: Passphrase("wrong"))
      }?.code == .wrongPassphrase)
    #expect(
      await failure {
        try await Vault.restore(
          from: fixture.directory["b"], to: vault.path, passphrase: fixture.passphrase)
      }?.code == .alreadyExists)
  }

  @Test func whatIsLeftOutIsSaidAndIsNotInIt() async throws {
    let fixture = try await Fixture(
      schema: """
        -- coffer:class consumer-grade
        -- coffer:protection none
        -- coffer:backup exclude
        CREATE TABLE cache (v);
        -- coffer:class consumer-grade
        -- coffer:protection none
        CREATE VIRTUAL TABLE words USING fts5(v, content=cache);
        -- coffer:class sensitive
        CREATE TABLE kept (v);
        INSERT INTO cache VALUES ('transient'); INSERT INTO words (words) VALUES ('rebuild'); INSERT INTO kept VALUES (1);
        """)
    try await fixture.vault.keychain.add(
      Data("x"),
      as: KeychainItem(
        service: "s", account: "this one", kind: .token, accessibility: .whenUnlockedThisDeviceOnly)
    )
    let summary = try await fixture.vault.backUp(to: fixture.directory["b"])
    #expect(summary.leftOutTables == ["cache", "words"] && summary.leftOutKeychainItems == 1)
    #expect(try await fixture.vault.lines("SELECT * FROM cache") == ["transient"])
    let orphaning =
      "CREATE UNIQUE INDEX i ON cache (v); @low CREATE TABLE child (v REFERENCES cache (v))"
    #expect(await failure { try await fixture.migrate(classed(orphaning)) }?.code == .refused)

    try await fixture.vault.wipe()
    try await Vault.restore(
      from: fixture.directory["b"], to: fixture.vault.path, passphrase: fixture.passphrase)
    try await fixture.restart()
    #expect(try await fixture.vault.keychain.get(service: "s", account: "this one") == nil)
    #expect(try await fixture.filesHolding("transient", "this one").isEmpty)
    #expect(try await fixture.vault.verify(with: fixture.passphrase).problems == [])
  }

  @Test func othersGoOnMeanwhileAndItShowsOneMoment() async throws {
    let fixture = try await Fixture(
      schema: ThreeClasses.schema, configuration: .with { $0.checkpointFrames = 1 })
    let (vault, other) = (fixture.vault, try await fixture.second())
    @Sendable func commit(_ vault: Vault) async throws {
      try await vault.execute(
        ["low", "middle", "high"].map { "INSERT INTO \($0) (padding) VALUES (randomblob(9000))" }
          .joined(separator: ";"))
    }
    try await commit(vault)
    let (begun, mayGoOn) = (Signal(), Signal())
    let backup = Task {
      try await vault.backUp(to: fixture.directory["b"]) { _ in
        begun.fire()
        mayGoOn.block()
      }
    }
    await begun.wait()
    for holder in [vault, other, vault] { try await commit(holder) }
    await other.close()
    #expect(await failure { try await vault.backUp(to: fixture.directory["c"]) }?.code == .busy)
    #expect(await failure { try await vault.rotateKeys(with: fixture.passphrase) }?.code == .busy)
    await vault.lock()
    mayGoOn.fire()
    _ = try await backup.value
    let count =
      "SELECT (SELECT count(*) FROM low), (SELECT count(*) FROM middle), (SELECT count(*) FROM high)"
    #expect(try await fixture.restored(fixture.directory["b"]).lines(count) == ["1|1|1"])
    try await vault.unlock()
    #expect(try await vault.lines(count) == ["4|4|4"])
  }

  @Test func aCutOrAlteredStreamLeavesNothing() async throws {
    let fixture = try await Fixture()
    try await fixture.vault.backUp(to: fixture.directory["b"])
    let whole = try contents(fixture.directory["b"])
    let places =
      Array(stride(from: 0, to: 60, by: 3)) + stride(from: 60, to: 2_600, by: 97)
      + stride(from: 2_600, to: whole.count, by: 20_011) + [whole.count - 21, whole.count - 1]
    let altered = places.map { Array(whole[..<$0] + [whole[$0] ^ 1] + whole[($0 + 1)...]) }
    for (index, bytes) in (altered + places.dropFirst().map { Array(whole[..<$0]) } + [whole + [0]])
      .enumerated()
    {
      let path = try fixture.directory.write(bytes, to: "bad")
      #expect(
        await failure {
          try await Vault.restore(
            from: path, to: fixture.directory["new/vault"], passphrase: fixture.passphrase)
        }?.code == .damaged, "\(index)")
      #expect(try FileSystem.kind(of: fixture.directory["new"]) == nil)
    }
  }

  @Test func damageIsNotBackedUp() async throws {
    let fixture = try await Fixture.pharmacy()
    try await fixture.vault.files.put(
      Data(count: 50_000), as: "f", options: FileOptions(.sensitive))
    await fixture.vault.close()
    let file = fixture.file("sensitive.complete.db")
    try flipByte(at: contents(file).count - 100, in: file)
    try await fixture.restart()
    try await fixture.vault.unlock()
    #expect(
      await failure { try await fixture.vault.backUp(to: fixture.directory["b"]) }?.code == .damaged
    )
    #expect(try FileSystem.list(fixture.directory.path) == ["device-key", "vault"])
  }
}
