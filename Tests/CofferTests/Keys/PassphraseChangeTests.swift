import Foundation
import TestSupport
import Testing

@Suite struct PassphraseChangeTests {
  @Test func aChangeThatIsCancelledTooLateDoesNotThrow() async throws {
    let (isArmed, reached, cancelled) = (Signal(), Signal(), Signal())
    // The clock is read for the throttle, just before the old passphrase is tried.
    let fixture = try await Fixture(
      configuration: .with {
        $0.now = {
          if isArmed.isFired {
            reached.fire()
            cancelled.block()
          }
          return Date()
        }
      })
    let new = Passphrase(Fixture.passphraseText + " anew")
    isArmed.fire()
    let change = Task {
      try await fixture.vault.changePassphrase(from: fixture.passphrase, to: new)
    }
    await reached.wait()
    change.cancel()
    cancelled.fire()
    let hasThrown = await failure { try await change.value } != nil
    try await fixture.vault.unlock(hasThrown ? fixture.passphrase : new)
  }
  let new = Passphrase("another walrus 93 meadow anvil")

  @Test func changeKeepsReadersGoingAndOnlyTheNewOneWorks() async throws {
    let fixture = try await Fixture.pharmacy()
    let (vault, started, changed) = (fixture.vault, Signal(), Signal())
    let read = Task {
      try await vault.read { db in
        let cursor = try db.cursor("SELECT * FROM cards")
        started.fire()
        changed.block()
        return try cursor.next() != nil
      }
    }
    await started.wait()
    #expect(
      await failure { try await vault.changePassphrase(from: new, to: new) }?.code
        == .wrongPassphrase)
    #expect(
      await failure {
        try await vault.changePassphrase(from: fixture.passphrase, to: Passphrase("weak"))
      }?.code == .weakPassphrase)
    try await vault.changePassphrase(from: fixture.passphrase, to: new)
    changed.fire()
    #expect(try await read.value)
    try await fixture.restart()
    #expect(await failure(fixture.device.unlock)?.code == .wrongPassphrase)
    try await fixture.vault.unlock(new)
    #expect(try await fixture.vault.lines("SELECT count(*) FROM cards") == ["1"])
  }

  @Test func removingIsRefusedWhileDataNeedsIt() async throws {
    let fixture = try await Fixture(
      schema: classed(
        "@middle CREATE TABLE people (a); @low CREATE TABLE t (a); INSERT INTO t VALUES (1)"))
    let remove = { try await fixture.vault.changePassphrase(from: fixture.passphrase, to: nil) }
    #expect(await failure(remove)?.message.contains("people") == true)
    try await fixture.migrate("DROP TABLE people")
    try await fixture.vault.records.put(["email": "x"], in: "contacts", id: "c")
    #expect(await failure(remove)?.message.contains("contacts") == true)
    try await fixture.vault.records.delete(id: "c", in: "contacts")
    try await remove()
    #expect(
      await failure { try await fixture.vault.records.put(["email": "x"], in: "contacts") }?.code
        == .refused)
    try await fixture.restart()
    #expect(try await fixture.vault.lines("SELECT * FROM t") == ["1"])
    #expect(!fixture.vault.hasPassphrase)
  }

  @Test func settingOneGivesNewDataKeysThatTheDeviceNeverSaw() async throws {
    let fixture = try await Fixture(configuration: .with { _ in })
    try await fixture.vault.changePassphrase(from: fixture.passphrase, to: nil)
    let device = try #require(try DeviceKey.load(from: fixture.directory["device-key"]))
    let seen = try #require(
      try KeybagFiles(directory: Directory(fixture.vault.path)).load().newest.keys(for: device))
    try await fixture.vault.changePassphrase(from: nil, to: new, cost: .test)
    try await fixture.migrate(classed("@high CREATE TABLE t (a); INSERT INTO t VALUES (1)"))
    let key = try await fixture.vault.exportKey(forTable: "t")
    #expect(seen.key(for: key.compartment)?.withOwnBytes { $0.hex } != key.hex)
    try await fixture.restart()
    #expect(fixture.vault.lockState == .beforeFirstUnlock)
    try await fixture.vault.unlock(new)
    #expect(try await fixture.vault.lines("SELECT * FROM t") == ["1"])
  }

  @Test func recoveryKeyOpensACopyAndOutlivesAChangeOfPassphrase() async throws {
    let fixture = try await Fixture.pharmacy()
    let replaced = try await fixture.vault.makeRecoveryKey(with: fixture.passphrase)
    let key = try await fixture.vault.makeRecoveryKey(with: fixture.passphrase)
    try await fixture.vault.changePassphrase(from: fixture.passphrase, to: new)
    try FileSystem.remove(fixture.directory["device-key"])
    try await fixture.restart()
    #expect(
      await failure { try await fixture.vault.unlock(Passphrase(replaced.text)) }?.code
        == .wrongPassphrase)
    let typed = Passphrase(key.text.uppercased().replacing("-", with: " "))
    try await fixture.vault.unlock(typed)
    #expect(try await fixture.vault.lines("SELECT count(*) FROM cards") == ["1"])
    #expect(
      await failure { try await fixture.vault.makeRecoveryKey(with: typed) }?.code == .refused)
    try await fixture.vault.changePassphrase(from: typed, to: fixture.passphrase)
    try await fixture.restart()
    try await fixture.device.unlock()
    #expect(try fixture.filesExposing(key.text).isEmpty && !"\(key)".contains("coffer-"))
  }

  @Test func recoveryKeySavesAVaultThatLostItsDeviceKey() async throws {
    let fixture = try await Fixture(
      schema: classed("@low CREATE TABLE t (a); INSERT INTO t VALUES (1)"),
      configuration: .with { _ in })
    try await fixture.vault.changePassphrase(from: fixture.passphrase, to: nil)
    let key = try await fixture.vault.makeRecoveryKey(with: nil)
    try FileSystem.remove(fixture.directory["device-key"])
    try await fixture.restart()
    #expect(await failure { try await fixture.vault.lines("SELECT * FROM t") }?.code == .locked)
    try await fixture.vault.unlock(Passphrase(key.text))
    try await fixture.restart()
    #expect(try await fixture.vault.lines("SELECT * FROM t") == ["1"])
  }

  @Test func wrongGuessesAreSlowedAcrossRestarts() async throws {
    let clock = Monitor(Date(timeIntervalSince1970: 1_700_000_000))
    let fixture = try await Fixture.pharmacy(
      configuration: .with { $0.now = { clock.read { $0 } } })
    func guess(_ text: String, after seconds: Double = 0) async throws -> CofferError.Code? {
      clock.update { $0 += seconds }
      try await fixture.restart()
      let error = await failure { try await fixture.vault.unlock(Passphrase(text)) }
      #expect(error?.code != .throttled || seconds < 1 || error?.retryAfter == .seconds(1))
      return error?.code
    }
    for text in ["a", "a", "a", "a", "a", "b", "c", "a", "d", "e"] {
      #expect(try await guess(text) == .wrongPassphrase)
    }
    for (number, delay) in [60.0, 300, 900, 3_600, 3_600].enumerated() {
      #expect(try await guess(Fixture.passphraseText, after: delay - 1) == .throttled)
      #expect(try await guess("guess \(number)", after: 1) == .wrongPassphrase)
    }
    #expect(try await guess(Fixture.passphraseText, after: -1e7) == .throttled)
    #expect(
      try await guess(Fixture.passphraseText, after: 3_600) == nil,
      "a clock set back costs one delay")
    #expect(try await guess("f") == .wrongPassphrase)
    #expect(try await guess(Fixture.passphraseText) == nil)
  }
}

@Suite struct DeviceBindingTests {
  static let risky =
    "-- coffer:class sensitive\n-- coffer:protection none\n-- coffer:accept-risk needed at boot\nCREATE TABLE t (a); INSERT INTO t VALUES (1)"
  let machine: ScratchDirectory

  init() throws {
    machine = try ScratchDirectory()
    try machine.write(String(repeating: "a", count: 32).utf8, to: "id")
  }

  func opensLocked(_ fixture: Fixture, _ change: (inout Vault.Configuration) -> Void) async throws
    -> Bool
  {
    await fixture.vault.close()
    var configuration = fixture.configuration
    change(&configuration)
    let vault = try Vault.open(at: fixture.vault.path, configuration: configuration)
    let isOpen = vault.isAvailable(.none)
    try await vault.unlock()
    await vault.close()
    return isOpen
  }

  @Test func copiedKeyFileOpensNothingOnAnotherMachine() async throws {
    let fixture = try await Fixture(
      schema: Self.risky,
      configuration: .with {
        ($0.bindsDeviceKeyToMachine, $0.machineIDPath) = (true, machine["id"])
      })
    try await fixture.restart()
    #expect(try await fixture.vault.lines("SELECT * FROM t") == ["1"])
    #expect(
      try await fixture.vault.inventory().items.first?.exceptions == ["accept-risk: needed at boot"]
    )
    let other = try machine.write(String(repeating: "b", count: 32).utf8, to: "other")
    #expect(
      try await !opensLocked(fixture) {
        ($0.machineIDPath, $0.bindsDeviceKeyToMachine) = (other, false)
      })
    #expect(try await !opensLocked(fixture) { $0.machineIDPath = machine["absent"] })
  }

  @Test func processWithoutTheApplicationSecretNeverEnrolsTheBareKey() async throws {
    let fixture = try await Fixture(configuration: .with { $0.applicationSecret = [1, 2, 3] })
    for _ in 0..<2 { #expect(try await !opensLocked(fixture) { $0.applicationSecret = nil }) }
    #expect(try await opensLocked(fixture) { _ in })
  }

  @Test func systemdCredentialCountsAsBound() async throws {
    try machine.write(Sodium.randomBytes(32), to: "credentials/coffer.device-key")
    try machine.write(Self.risky.utf8, to: "Schemas/1_a.sql")
    let inUnit = Vault.Configuration.with {
      ($0.credentialsDirectory, $0.allowsTestKDFCost) = (machine["credentials"], true)
    }
    let vault = try await Vault.create(
      at: machine["v"], passphrase: Passphrase(Fixture.passphraseText), cost: .test,
      configuration: inUnit)
    try await vault.migrate(from: machine["Schemas"])
    await vault.close()
    #expect(try Vault.open(at: machine["v"], configuration: inUnit).isAvailable(.none))
    #expect(
      try !Vault.open(at: machine["v"], configuration: .with { $0.allowsTestKDFCost = true })
        .isAvailable(.none))
  }

  @Test func riskCannotBeAcceptedOtherwise() async throws {
    let bound = Vault.Configuration.with {
      ($0.bindsDeviceKeyToMachine, $0.machineIDPath) = (true, machine["id"])
    }
    var tightened = bound
    tightened.policy.require(.untilFirstUnlock, for: .sensitive)
    let cases = [
      (Self.risky, Vault.Configuration()), (Self.risky, tightened),
      (Self.risky.replacing("accept-risk needed at boot", with: "retain forever"), bound),
      (
        "-- coffer:retain forever\n"
          + Self.risky.replacing("class sensitive", with: "class highly-sensitive"), bound
      ),
    ]
    for (schema, configuration) in cases {
      #expect(
        await failure { try await Fixture(schema: schema, configuration: configuration) }?.code
          == .refused)
    }
  }
}
