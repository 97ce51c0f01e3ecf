import Foundation
import TestSupport
import Testing

/// What others do to a vault's directory, before it is opened and while it is open.
@Suite(.serialized) struct DirectoryTests {
  static let writeAll = "INSERT INTO low (n) VALUES (1); INSERT INTO high (n) VALUES (1)"

  @Test(
    arguments: [
      "lease", "intent", "pin", "throttle", "throttle.new", "keybag.new", "audit.db",
      "audit.db-wal",
      "consumer-grade.none.db-wal", "highly-sensitive.complete.db",
      "highly-sensitive.complete.db-wal",
      "highly-sensitive.complete.db-journal", "consumer-grade.complete.db.new", "creating",
      "wiping",
    ], [true, false])
  func nothingIsWrittenThroughALink(name: String, targetExists: Bool) async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema, configuration: .with { _ in })
    await fixture.vault.close()
    let (link, outside) = (fixture.file(name), fixture.directory["outside"])
    // A database that is real, so that only the link can be the reason to leave it alone.
    let original = name.hasSuffix(".db") ? try contents(link) : Array("not the vault's".utf8)
    if targetExists { try overwrite(outside, with: original) }
    try FileSystem.remove(link)
    #expect(symlink(outside, link) == 0)

    let steps: [() async throws -> Void] = [
      fixture.restart,
      { try await fixture.vault.unlock(Passphrase("wrong")) },
      { try await fixture.vault.unlock() },
      { try await fixture.vault.execute(Self.writeAll) },
      {
        try await fixture.vault.files.put(
          Data("x"), as: "f", options: FileOptions(.consumerGrade, protection: .complete))
      },
      { try await fixture.vault.backUp(to: fixture.directory["backup"]) },
      { try await fixture.vault.rotateKeys(with: fixture.passphrase) },
      { try await Vault.wipe(at: fixture.vault.path) },
    ]
    for step in steps { #expect(await failure(step)?.code != .foreign) }
    if targetExists {
      #expect(try contents(outside) == original)
    } else {
      #expect(try FileSystem.kind(of: outside) == nil)
    }
    #expect(try FileSystem.list(fixture.directory.path).allSatisfy { !$0.hasPrefix("outside-") })
  }

  @Test(
    arguments: [
      "lease", "intent", "sensitive.complete.db", "sensitive.complete.db-wal",
      "sensitive.complete.db-journal",
    ], [true, false])
  func theErrorNamesWhatIsNoPlainFile(name: String, isPipe: Bool) async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema, configuration: .with { _ in })
    await fixture.vault.close()
    try FileSystem.remove(fixture.file(name))
    #expect(
      (isPipe ? mkfifo(fixture.file(name), 0o600) : symlink("keybag", fixture.file(name))) == 0)
    let error = await failure { try await fixture.second().lines("SELECT * FROM middle") }
    let problem = isPipe ? "is not a plain file" : "is a symbolic link"
    #expect(error?.code == .damaged && error?.message.contains("\(name) \(problem)") == true)
  }

  @Test func aLinkToAnotherVaultsSocketIsNotFollowed() async throws {
    let (fixture, other) = (try await Fixture(), try await Fixture())
    let socket = try #require(
      try FileSystem.list(other.vault.path).first { $0.hasPrefix("control-") })
    #expect(symlink(other.file(socket), fixture.file(socket)) == 0)
    #expect(try await VaultProcess.lockAll(at: fixture.vault.path).count == 1)
    #expect(other.vault.lockState == .unlocked)
  }

  @Test(.enabled(if: geteuid() == 0))
  func rootLeavesAServicesVaultToTheServiceAndItsOwnFilesAlone() async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema, configuration: .with { _ in })
    await fixture.vault.close()
    let path = fixture.vault.path
    try #require(try await Subprocess.run(["chown", "-R", "54321:54321", path]).status == 0)
    try await fixture.restart()
    try await fixture.vault.unlock()
    try await fixture.vault.files.put(
      Data("x"), as: "f", options: FileOptions(.consumerGrade, protection: .complete))
    try await fixture.vault.rotateKeys(with: fixture.passphrase)
    try await fixture.vault.execute(Self.writeAll)
    #expect(try await Subprocess.run(["find", path, "-not", "-uid", "54321"]).lines == [])

    await fixture.vault.close()
    let own = try fixture.directory.write("root's".utf8, to: "own")
    try FileSystem.remove(fixture.file("lease"))
    #expect(link(own, fixture.file("lease")) == 0)
    #expect(await failure(fixture.restart)?.message.contains("hard link") == true)
    #expect(try contents(own) == Array("root's".utf8))
  }

  @Test func aReplacedDirectoryTakesNoWriteAndItsHolderLocks() async throws {
    let notices = Recorder<Notice>()
    let fixture = try await Fixture(
      schema: ThreeClasses.schema, configuration: .with { $0.onNotice = notices.add })
    let (vault, old) = (fixture.vault, fixture.directory["old"])
    try await vault.backUp(to: fixture.directory["backup"])
    try await vault.execute("INSERT INTO low (n) VALUES (0)")
    try FileSystem.move(vault.path, to: old)
    try await Vault.restore(
      from: fixture.directory["backup"], to: vault.path, passphrase: fixture.passphrase)

    // With no call, and no request that could reach it.
    try await eventually { vault.lockState == .locked }
    #expect(notices.values.map(\.kind) == [.vaultMoved])
    let calls: [() async throws -> Void] = [
      { try await vault.execute("INSERT INTO low (n) VALUES (1)") },
      { _ = try await vault.lines("SELECT * FROM low") },
      { try await vault.unlock() },
      { _ = try await vault.verify(with: fixture.passphrase) },
      { try await vault.rotateKeys(with: fixture.passphrase) },
    ]
    for call in calls {
      #expect(await failure(call)?.message.contains("moved or replaced") == true)
    }

    try FileSystem.move(vault.path, to: fixture.directory["new"])
    try FileSystem.move(old, to: vault.path)
    try await vault.unlock()
    #expect(try await vault.lines("SELECT n FROM low") == ["0"])

    try FileSystem.move(vault.path, to: old)
    try FileSystem.move(fixture.directory["new"], to: vault.path)
    try await vault.wipe()
    #expect(try FileSystem.list(old) == [])
    #expect(try await fixture.second().lines("SELECT n FROM low") == [])
  }

  @Test func aLinkThatIsPointedAtAnotherVaultCountsAsAReplacement() async throws {
    let (fixture, other) = (try await Fixture(), try await Fixture())
    let link = fixture.directory["current"]
    #expect(symlink(fixture.vault.path, link) == 0)
    let vault = try await Vault.open(
      at: link, unlockingWith: fixture.passphrase, configuration: fixture.configuration)
    try FileSystem.remove(link)
    try await vault.files.put(Data("x"), as: "f", options: FileOptions(.sensitive))
    #expect(symlink(other.vault.path, link) == 0)
    #expect(
      await failure { try await vault.files.delete("f") }?.message.contains("replaced") == true)
    try await eventually { vault.lockState == .locked }
  }

  @Test(arguments: ["", "lease", "sensitive.complete.db", "sensitive.complete.db-wal"])
  func noCommitIsAcknowledgedToWhatWasRemoved(name: String) async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema, configuration: .with { _ in })
    let error = await failure {
      try await fixture.vault.write { db in
        try db.execute("INSERT INTO middle (n) VALUES (1)")
        try FileManager.default.removeItem(atPath: fixture.file(name))
      }
    }
    #expect(error?.message.contains("removed") == true)
  }

  @Test func aSocketThatWasRemovedComesBackAndUntilThenALockDoesNotSucceed() async throws {
    let fixture = try await Fixture()
    let path = fixture.vault.path
    for name in try FileSystem.list(path) where name.hasPrefix("control-") {
      try FileSystem.remove(fixture.file(name))
    }
    try await eventually { await failure { try await VaultProcess.lockAll(at: path) } == nil }
    #expect(fixture.vault.lockState == .locked)

    await fixture.vault.close()
    #expect(try await VaultProcess.lockAll(at: path).isEmpty)
    let lease = try File(fixture.file("lease"), .read)
    try #require(try lease.tryLock())
    #expect(await failure { try await VaultProcess.lockAll(at: path) }?.code == .busy)
    lease.unlock()
  }

  @Test(arguments: ["backup", "verify", "own code"])
  func otherProgramsStayOutWhateverClosesAFile(closer: String) async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema)
    let (vault, path) = (fixture.vault, fixture.file("sensitive.complete.db"))
    // A connection that is in use outlives the work, and so takes no lock anew.
    let (begun, mayEnd) = (Signal(), Signal())
    let reader = Recorder<Task<Void, any Error>>()
    let startReading: @Sendable () -> Void = {
      guard reader.values.isEmpty else { return }
      reader.add(
        Task {
          try await vault.read { db in
            _ = try db.fetchAll("SELECT * FROM middle")
            begun.fire()
            mayEnd.block()
          }
        })
      begun.block()
    }
    switch closer {
    case "backup": try await vault.backUp(to: fixture.directory["backup"]) { _ in startReading() }
    case "verify": _ = try await vault.verify(with: fixture.passphrase) { _ in startReading() }
    default:
      await WorkerPool().perform(startReading)
      _ = try fixture.filesExposing("anything")
    }
    mayEnd.fire()
    try await reader.values[0].value

    try await vault.execute("INSERT INTO middle (n) VALUES (1)")
    let look = try await Subprocess.run(["sqlcipher", path, "SELECT * FROM sqlite_master"])
    #expect(look.errors.contains("locked"), "\(look.errors)")
    try await vault.execute("INSERT INTO middle (n) VALUES (2)")
    await vault.close()
    #expect(try await fixture.second().lines("SELECT n FROM middle") == ["1", "2"])
  }
}
