import Foundation
import TestSupport
import Testing

@Suite struct KeyTests {
  func configuration(_ scratch: ScratchDirectory, notices: Recorder<Notice> = Recorder())
    -> Vault.Configuration
  {
    .with {
      $0.deviceKeyPath = scratch["device-key"]
      $0.allowsTestKDFCost = true
      $0.onNotice = notices.add
    }
  }

  @Test(arguments: [
    ("it's \"x\";-- maple 41", "it's \"x\";-- maple 41"),
    ("caf\u{E9} cr\u{E8}me 7 lanterns", "cafe\u{301} cre\u{300}me 7 lanterns"),
  ])
  func awkwardPassphraseUnlocks(set: String, typed: String) async throws {
    let scratch = try ScratchDirectory()
    try await Vault.create(
      at: scratch["v"], passphrase: Passphrase(set), cost: .test,
      configuration: configuration(scratch)
    ).close()
    let vault = try await Vault.open(
      at: scratch["v"], unlockingWith: Passphrase(typed), configuration: configuration(scratch))
    #expect(vault.lockState == .unlocked)
  }

  @Test func wrongPassphraseIsRefusedOnAVaultJustMade() async throws {
    let fixture = try await Fixture()
    #expect(
      await failure { try await fixture.vault.unlock(Passphrase("wrong")) }?.code
        == .wrongPassphrase)
    try await fixture.restart()
    #expect(
      await failure { try await fixture.vault.unlock(Passphrase("")) }?.code == .wrongPassphrase)
    #expect(fixture.vault.lockState == .beforeFirstUnlock)
  }

  @Test func weakPassphraseMakesNothing() async throws {
    let scratch = try ScratchDirectory()
    let error = await failure {
      try await Vault.create(
        at: scratch["v"], passphrase: Passphrase("password1234"),
        configuration: configuration(scratch))
    }
    #expect(try error?.code == .weakPassphrase && FileSystem.list(scratch.path).isEmpty)
  }

  @Test func testCostIsRefusedUnlessAllowed() async throws {
    let fixture = try await Fixture()
    await fixture.vault.close()
    #expect(failureNow { try Vault.open(at: fixture.vault.path) }?.code == .refused)
  }

  @Test func creatingNeverOverwrites() async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.close()
    for name in KeybagFiles.names { try FileSystem.remove(fixture.file(name)) }
    let before = try FileSystem.list(fixture.vault.path)
    for path in [fixture.vault.path, fixture.directory.path, fixture.directory["device-key"]] {
      #expect(
        await failure { try await Vault.create(at: path, passphrase: fixture.passphrase) }?.code
          == .alreadyExists)
    }
    #expect(await failure(fixture.restart)?.code == .damaged)
    #expect(try FileSystem.list(fixture.vault.path) == before)
  }

  @Test(arguments: KeybagFiles.names, [true, false])
  func oneKeybagSurvivesTheOther(name: String, isDeleted: Bool) async throws {
    let notices = Recorder<Notice>()
    let fixture = try await Fixture.pharmacy(configuration: .with { $0.onNotice = notices.add })
    let original = try contents(fixture.file(name))
    if isDeleted {
      try FileSystem.remove(fixture.file(name))
    } else {
      try flipByte(at: 200, in: fixture.file(name))
    }
    try await fixture.restart()
    try await fixture.device.unlock()
    #expect(
      try contents(fixture.file(name)) == original && notices.values.map(\.kind) == [.keybagMended])
  }

  @Test(arguments: [true, false])
  func forgedCopyDoesNotShutOutItsTwin(hasPassphrase: Bool) async throws {
    let fixture = try await Fixture(configuration: .with { _ in })
    if !hasPassphrase {
      try await fixture.vault.changePassphrase(from: fixture.passphrase, to: nil)
    }
    var body = Array(try contents(fixture.file("keybag")).dropLast(32))
    body[33] += 1
    try overwrite(fixture.file("keybag.copy"), with: body + Sodium.digest(body))
    try await fixture.restart()
    try await fixture.device.unlock()
    #expect(try contents(fixture.file("keybag.copy")) == contents(fixture.file("keybag")))
  }

  @Test func recordedDeviceKeyPathMayBeUnreachable() async throws {
    let (scratch, passphrase) = (try ScratchDirectory(), Passphrase(Fixture.passphraseText))
    let made = Vault.Configuration.with { $0.deviceKeyPath = scratch["home/key"] }
    try await Vault.create(
      at: scratch["v"], passphrase: passphrase, cost: .test, configuration: made
    ).close()
    try FileManager.default.removeItem(atPath: scratch["home"])
    try scratch.write([], to: "home")
    #expect(
      try Vault.open(at: scratch["v"], configuration: .with { $0.allowsTestKDFCost = true })
        .deviceKeyPath == nil)
  }

  /// Root can read any file, so a directory in its place stands for one that cannot be read.
  @Test(arguments: [["device-key"], ["vault/keybag", "vault/keybag.copy"]])
  func unreadableForAMomentMakesNoNewKey(names: [String]) async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.close()
    let paths = names.map { fixture.directory[$0] }
    let originals = try paths.map(contents)
    for path in paths {
      try FileSystem.move(path, to: path + ".away")
      try FileSystem.makeDirectory(path)
    }
    #expect(await failure(fixture.restart)?.code == .io)
    for path in paths {
      #expect(rmdir(path) == 0)
      try FileSystem.move(path + ".away", to: path)
    }
    try await fixture.restart()
    try await fixture.device.unlock()
    #expect(try paths.map(contents) == originals)
  }

  @Test func emptiedDeviceKeyIsAnErrorAndIsLeftAlone() async throws {
    let fixture = try await Fixture()
    try overwrite(fixture.directory["device-key"], with: [])
    #expect(await failure(fixture.restart)?.code == .invalidInput)
    #expect(try contents(fixture.directory["device-key"]).isEmpty)
  }

  @Test func copyOpensWithThePassphraseAloneAndThenEnrols() async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.close()
    let (elsewhere, notices) = (try ScratchDirectory(), Recorder<Notice>())
    try copyItem(fixture.vault.path, to: elsewhere["v"])
    let open = {
      try Vault.open(at: elsewhere["v"], configuration: configuration(elsewhere, notices: notices))
    }

    var copy = try open()
    #expect(await failure { try await copy.lines("SELECT * FROM settings") }?.code == .locked)
    #expect(await failure { try await copy.unlock(Passphrase("wrong")) }?.code == .wrongPassphrase)
    #expect(try FileSystem.kind(of: elsewhere["device-key"]) == nil)
    try await copy.unlock(fixture.passphrase)
    #expect(try await copy.lines("SELECT number FROM cards") == ["4111111111111111"])
    #expect(notices.values.map(\.kind) == [.deviceEnrolled])
    await copy.close()
    copy = try open()
    #expect(try await copy.lines("SELECT value FROM settings") == ["en"])
  }

  @Test func vaultMadeAgainAtTheSamePathSharesNothing() async throws {
    let fixture = try await Fixture.pharmacy()
    let old = try await fixture.vault.exportKeys(with: fixture.passphrase).map(\.hex)
    await fixture.vault.close()
    try FileManager.default.removeItem(atPath: fixture.vault.path)
    let vault = try await Vault.create(
      at: fixture.vault.path, passphrase: fixture.passphrase, cost: .test,
      configuration: fixture.configuration)
    try await vault.migrate(from: pharmacySchemas)
    #expect(
      try await Set(vault.exportKeys(with: fixture.passphrase).map(\.hex)).isDisjoint(with: old))
    #expect(try await vault.lines("SELECT * FROM settings").isEmpty)
  }

  @Test func vaultWithoutAPassphrase() async throws {
    let (scratch, notices) = (try ScratchDirectory(), Recorder<Notice>())
    try await Vault.create(
      at: scratch["v"], passphrase: nil, configuration: configuration(scratch, notices: notices)
    ).close()
    #expect(notices.values.map(\.kind) == [.noPassphrase])
    let vault = try Vault.open(at: scratch["v"], configuration: configuration(scratch))
    #expect(await failure { try await vault.migrate(from: pharmacySchemas) }?.code == .refused)
    #expect(
      await failure { try await vault.unlock(Passphrase(Fixture.passphraseText)) }?.code
        == .wrongPassphrase)
    await vault.lock()
    try await vault.unlock()
    #expect(vault.lockState == .unlocked)
    await vault.close()
    try FileSystem.remove(scratch["device-key"])
    #expect(
      failureNow { try Vault.open(at: scratch["v"], configuration: configuration(scratch)) }?.code
        == .locked)
    #expect(try FileSystem.kind(of: scratch["device-key"]) == nil)
  }

  @Test func deviceKeyCannotLiveInTheVault() async throws {
    let scratch = try ScratchDirectory()
    let error = await failure {
      try await Vault.create(
        at: scratch.path, passphrase: nil, configuration: configuration(scratch))
    }
    #expect(error?.code == .refused)
  }

  @Test func filesArePrivateAndShowNothing() async throws {
    let fixture = try await Fixture.pharmacy()
    #expect(
      try fixture.filesExposing(
        "4111111111111111", "Test Patient", "Amoxicillin", "language", "patients", "settings",
        "SQLite"
      ).isEmpty)
    #expect(try fixture.filesExposing("COFFERKB").count == 2, "the scan can find something")
    func mode(_ path: String) -> mode_t {
      var status = stat()
      stat(path, &status)
      return status.st_mode & 0o777
    }
    #expect(mode(fixture.vault.path) == 0o700 && mode(fixture.directory["device-key"]) == 0o600)
    #expect(try Set(FileSystem.list(fixture.vault.path).map { mode(fixture.file($0)) }) == [0o600])
  }

}
