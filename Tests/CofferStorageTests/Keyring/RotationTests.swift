import Foundation
import TestSupport
import Testing

@Suite struct RotationTests {
  @Test func everyKeyIsNewAndNothingIsLost() async throws {
    let fixture = try await Fixture.pharmacy()
    let (vault, passphrase) = (fixture.vault, fixture.passphrase)
    let recovery = Passphrase(try await vault.makeRecoveryKey(with: passphrase).text)
    try await vault.keychain.add(
      Data("x"),
      as: KeychainItem(
        service: "s", account: "a", kind: .token, accessibility: .alwaysThisDeviceOnly))
    let files = try KeybagFiles(directory: Directory(vault.path))
    let old = try files.load().newest.unlock(with: passphrase).keys
    await vault.lock()
    try await vault.append(["event": "before"], to: "counter_log")
    #expect(
      await failure { try await vault.rotateKeys(with: Passphrase("wrong")) }?.code
        == .wrongPassphrase)
    #expect(await failure { try await vault.rotateKeys(with: recovery) }?.code == .refused)
    try await vault.rotateKeys(with: passphrase)
    try await vault.append(["event": "after"], to: "counter_log")

    let new = try files.load().newest.unlock(with: passphrase).keys
    #expect(Compartment.all.allSatisfy { old.key(for: $0) != new.key(for: $0) })
    #expect(
      old.auditSeed != new.auditSeed && old.auditLogKey != new.auditLogKey
        && old.catalogSigningKey != new.catalogSigningKey)
    try await fixture.restart()
    #expect(try await fixture.vault.keychain.get(service: "s", account: "a")?.text == "x")
    try await fixture.vault.unlock(recovery)
    #expect(
      try await fixture.vault.lines("SELECT group_concat(event) FROM counter_log, medication") == [
        "before,after"
      ])
    #expect(try await fixture.vault.verify(with: passphrase).problems == [])
    #expect(try await fixture.vault.auditLog().contains { $0.event == .rotation })
  }

  @Test(arguments: [LockState.beforeFirstUnlock, .unlocked, .locked])
  func aLiveHolderGoesOnWithJustWhatItHad(state: LockState) async throws {
    let fixture = try await Fixture.pharmacy()
    let hold = state == .locked ? try fixture.vault.hold() : nil
    try await fixture.enter(state)
    let vault = fixture.vault
    func reach() async -> [CofferError.Code?] {
      var codes: [CofferError.Code?] = []
      for table in ["settings", "orders", "counter_log", "cards"] {
        codes.append(await failure { try await vault.lines("SELECT * FROM \(table)") }?.code)
      }
      return codes
    }
    let before = await reach()
    for _ in 0..<2 {
      try await Vault.rotateKeys(
        at: vault.path, passphrase: fixture.passphrase, configuration: fixture.configuration)
    }
    #expect(await reach() == before && vault.lockState == state)
    try await hold?.write { try $0.execute("INSERT INTO counter_log (event) VALUES ('held')") }
    try await vault.execute("INSERT INTO settings VALUES ('a', 'b')")
    if state == .unlocked {
      try await vault.files.put(
        Data(), as: "f", options: FileOptions(.consumerGrade, protection: .complete))
    }
    #expect(try await vault.verify(with: fixture.passphrase).problems == [])
  }

  @Test func aCancelledRotationLeavesAWholeVaultAndItsHoldersWorking() async throws {
    let fixture = try await Fixture.pharmacy()
    let (vault, reached, cancelled) = (fixture.vault, Signal(), Signal())
    let rotation = Task {
      try await vault.rotateKeys(with: fixture.passphrase) { work in
        guard work.step == "Encrypting sensitive.until-first-unlock.db" else { return }
        reached.fire()
        cancelled.block()
      }
    }
    await reached.wait()
    rotation.cancel()
    cancelled.fire()
    await #expect(throws: CancellationError.self) { try await rotation.value }
    #expect(try await vault.lines("SELECT count(*) FROM cards, orders, settings") == ["1"])
    #expect(try FileSystem.list(vault.path).allSatisfy { !$0.contains("next") })
  }

  @Test func aHolderThatSleptThroughARotationAndHalfOfAnotherGoesOn() async throws {
    let fixture = try await Fixture.pharmacy()
    // It gives up at once when it asks for the lease, so it has it again only at the end.
    let holder = try await fixture.second { $0.handOverTimeout = .zero }
    await fixture.vault.close()
    let (reached, cancelled) = (Signal(), Signal())
    try await fixture.vault.rotateKeys(with: fixture.passphrase)
    let rotation = Task {
      try await fixture.vault.rotateKeys(with: fixture.passphrase) { work in
        guard work.step == "Encrypting sensitive.until-first-unlock.db" else { return }
        reached.fire()
        cancelled.block()
      }
    }
    await reached.wait()
    rotation.cancel()
    cancelled.fire()
    await #expect(throws: CancellationError.self) { try await rotation.value }
    var error: CofferError?
    try await eventually {
      error = await failure {
        try await holder.lines("SELECT count(*) FROM cards, orders, settings")
      }
      return error?.code != .busy
    }
    #expect(error == nil)
  }

  @Test func damageIsNotLaundered() async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.close()
    try flipByte(at: 9_000, in: fixture.file("sensitive.complete.db"))
    #expect(
      await failure { try await fixture.vault.rotateKeys(with: fixture.passphrase) }?.code
        == .damaged)
    #expect(
      try await fixture.vault.verify(with: fixture.passphrase).problems.map(\.file) == [
        "sensitive.complete.db"
      ])
  }
}
