import Foundation
import TestSupport
import Testing

@testable import CofferKeys
@testable import CofferStorage

/// One copy of the keybag is altered, with a good checksum and a higher generation.
@Suite(.serialized) struct AlteredKeybagTests {
  enum Forgery: CaseIterable {
    case strangersPathAndNoSlots, pathToNothing, pathToAPipe, pathToADirectory, binding, salt,
      testCost
    case noPassphraseSlot, addedPassphraseSlot, noFingerprints, strangersSlot, strangersKeybag
    /// By someone who has the device key: its keys, and their own for the rest.
    case deviceHoldersKeybag
  }

  /// A vault whose device key is found by the path in its keybag.
  struct Scene {
    let scratch: ScratchDirectory
    let passphrase: Passphrase?
    let notices = Recorder<Notice>()
    let original: Keybag
    static let item = KeychainItem(
      service: "s", account: "a", kind: .token, accessibility: .alwaysThisDeviceOnly)

    init(hasPassphrase: Bool) async throws {
      let scratch = try ScratchDirectory()
      self.scratch = scratch
      passphrase = hasPassphrase ? Passphrase(Fixture.passphraseText) : nil
      let vault = try await Vault.create(
        at: scratch["vault"], passphrase: passphrase, cost: .test,
        configuration: .with { $0.deviceKeyPath = scratch["own.key"] })
      try await vault.keychain.add(Data("x"), as: Self.item)
      try await vault.files.put(Data("y"), as: "f", options: FileOptions(.consumerGrade))
      await vault.close()
      original = try Keybag(decoding: contents(scratch["vault/keybag"]))
      try scratch.write(Sodium.randomBytes(32), to: "stranger.key")
    }

    var configuration: Vault.Configuration {
      .with {
        $0.allowsTestKDFCost = true
        $0.onNotice = notices.add
      }
    }

    func open() async throws -> Vault {
      try await Vault.open(
        at: scratch["vault"], unlockingWith: passphrase, configuration: configuration)
    }

    func plant(_ forgery: Forgery, as name: String = "keybag") throws {
      var bag = original
      func set(_ kind: UInt8, to body: [UInt8]?) {
        bag.sections.removeAll { $0.kind == kind }
        if let body { bag.sections.append(Keybag.Section(kind: kind, body: body)) }
      }
      func setPath(_ name: String) {
        set(Keybag.Section.deviceKeyPath, to: Array(scratch[name].utf8))
        set(Keybag.Section.deviceSlot, to: nil)
      }
      let stranger = try #require(try DeviceKey.load(from: scratch["stranger.key"]))
      func strangers(_ passphrase: Passphrase?) throws -> (keybag: Keybag, keys: KeySet) {
        try Keybag.create(
          vaultID: original.vaultID, passphrase: passphrase, cost: .test, device: stranger)
      }
      let slot = try #require(
        (original.hasPassphrase ? original : try strangers(Passphrase("another")).keybag).sections
          .first {
            $0.kind == Keybag.Section.passphraseSlot
          }?.body)
      switch forgery {
      case .strangersPathAndNoSlots: setPath("stranger.key")
      case .pathToNothing: setPath("planted")
      case .pathToAPipe:
        #expect(mkfifo(scratch["pipe"], 0o600) == 0)
        setPath("pipe")
      case .pathToADirectory: setPath(".")
      case .binding: set(Keybag.Section.deviceBinding, to: [DeviceKey.Binding.machineID.rawValue])
      case .salt: set(Keybag.Section.passphraseSlot, to: slot[..<8] + [slot[8] ^ 1] + slot[9...])
      case .testCost: set(Keybag.Section.passphraseSlot, to: [0, 0, 0, 0] + slot[4...])
      case .noPassphraseSlot: set(Keybag.Section.passphraseSlot, to: nil)
      case .addedPassphraseSlot: set(Keybag.Section.passphraseSlot, to: slot)
      case .noFingerprints: set(Keybag.Section.fingerprints, to: [])
      case .strangersSlot:
        bag = try strangers(Passphrase("another")).keybag
        set(Keybag.Section.passphraseSlot, to: slot)
      case .strangersKeybag, .deviceHoldersKeybag:
        let own = try #require(try DeviceKey.load(from: scratch["own.key"]))
        let known = try #require(try original.keys(for: own)).entries.filter(\.isForDevices)
        var (forged, keys) = try strangers(nil)
        if forgery == .deviceHoldersKeybag {
          keys.entries = known + keys.entries.filter { !$0.isForDevices }
        }
        forged.generation = original.generation + 1
        return try overwrite(
          scratch["vault/" + name], with: forged.rewrapped(after: .init(deviceKeys: keys)).encoded)
      }
      bag.generation = original.generation + 1
      try overwrite(scratch["vault/" + name], with: bag.encoded)
    }

    func expectMended() throws {
      for name in KeybagFiles.names {
        #expect(try contents(scratch["vault/" + name]) == original.encoded)
      }
      #expect(try FileSystem.kind(of: scratch["planted"]) == nil)
    }
  }

  @Test(arguments: Forgery.allCases, [true, false])
  func theOwnerGetsInAndNobodyElse(forgery: Forgery, hasPassphrase: Bool) async throws {
    let scene = try await Scene(hasPassphrase: hasPassphrase)
    try scene.plant(forgery)
    let vault = try Vault.open(at: scene.scratch["vault"], configuration: scene.configuration)
    #expect(vault.hasPassphrase == hasPassphrase)
    #expect(try await vault.keychain.get(service: "s", account: "a")?.text == "x")
    if let passphrase = scene.passphrase { try await vault.unlock(passphrase) }
    #expect(try await vault.files.get("f")?.text == "y")
    #expect(vault.deviceKeyPath == scene.scratch["own.key"])
    #expect(scene.notices.values.map(\.kind) == [.keybagMended])
    try scene.expectMended()
  }

  @Test(arguments: Forgery.allCases, [true, false])
  func verifyKeepsTheAuthenticCopy(forgery: Forgery, hasPassphrase: Bool) async throws {
    let scene = try await Scene(hasPassphrase: hasPassphrase)
    try scene.plant(forgery, as: "keybag.copy")
    func verify(_ passphrase: Passphrase?) async throws -> [String] {
      try await Vault.verify(
        at: scene.scratch["vault"], passphrase: passphrase, configuration: scene.configuration
      ).problems.map(\.check)
    }
    if hasPassphrase { #expect(await failure { try await verify(nil) }?.code == .locked) }
    #expect(try await verify(scene.passphrase) == ["keybag"])
    try scene.expectMended()
  }

  @Test(arguments: Forgery.allCases)
  func aRunningProcessKeepsItsKeysAndBacksUpNoForgery(forgery: Forgery) async throws {
    let scene = try await Scene(hasPassphrase: true)
    let vault = try await scene.open()
    try scene.plant(forgery)
    try await Vault.open(at: vault.path, unlockingWith: nil, configuration: scene.configuration)
      .close()
    #expect(try await vault.files.get("f")?.text == "y")
    #expect(await failure { try await vault.backUp(to: scene.scratch["backup"]) }?.code == .damaged)
    try await vault.unlock(#require(scene.passphrase))
    try await vault.backUp(to: scene.scratch["backup"])
    try scene.expectMended()
  }

  @Test func aStrangersDeviceKeyDoesNotOutliveTheKeybagThatNamedIt() async throws {
    let scene = try await Scene(hasPassphrase: true)
    for name in KeybagFiles.names { try FileSystem.remove(scene.scratch["vault/" + name]) }
    try scene.plant(.strangersSlot)
    let vault = try Vault.open(at: scene.scratch["vault"], configuration: scene.configuration)
    try overwrite(scene.scratch["vault/keybag"], with: scene.original.encoded)
    try await scene.open().close()
    try await vault.unlock(#require(scene.passphrase))
    #expect(try await vault.keychain.get(service: "s", account: "a")?.text == "x")
  }

  @Test(arguments: [Compartment.main, Compartment(.consumerGrade, .untilFirstUnlock)])
  func theOnlyCopyUnderANewKeyIsNotRemovedOnItsWord(compartment: Compartment) async throws {
    let scene = try await Scene(hasPassphrase: true)
    let keys = try scene.original.unlock(with: #require(scene.passphrase)).keys
    // As a rotation leaves it between saving the keybag and moving the copy.
    let entry = try Directory(scene.scratch["vault"])[compartment.fileName]
    try entry.move(to: Rotation.copy(of: entry, under: #require(keys.key(for: compartment))))
    try overwrite(entry.path, with: Sodium.randomBytes(8_192))
    try scene.plant(.noFingerprints)
    #expect(try await scene.open().files.get("f")?.text == "y")
  }

  @Test(arguments: [true, false], [true, false])
  func aRotatedClonesCopyDoesNotReplaceTheOnlyOneThatFits(hasPassphrase: Bool, isFileDamaged: Bool)
    async throws
  {
    let scene = try await Scene(hasPassphrase: hasPassphrase)
    try copyItem(scene.scratch["vault"], to: scene.scratch["clone"])
    try await Vault.rotateKeys(
      at: scene.scratch["clone"], passphrase: scene.passphrase, configuration: scene.configuration)
    try copyItem(scene.scratch["clone/keybag"], to: scene.scratch["vault/keybag"])
    if isFileDamaged {
      try flipByte(at: 100, in: scene.scratch["vault/consumer-grade.none.db"])
      #expect(await failure(scene.open) != nil)
      #expect(try contents(scene.scratch["vault/keybag.copy"]) == scene.original.encoded)
    } else {
      #expect(try await scene.open().files.get("f")?.text == "y")
      try scene.expectMended()
    }
  }

  @Test(arguments: ["changed", "rotated", "set"])
  func aStaleCopyBringsNoOldWayInBack(since: String) async throws {
    let scene = try await Scene(hasPassphrase: since != "set")
    let (vault, new) = (try await scene.open(), Passphrase(Fixture.passphraseText + " anew"))
    try await vault.changePassphrase(from: scene.passphrase, to: new, cost: .test)
    if since == "rotated" { try await vault.rotateKeys(with: new) }
    await vault.close()
    try overwrite(scene.scratch["vault/keybag.copy"], with: scene.original.encoded)
    let again = try Vault.open(at: vault.path, configuration: scene.configuration)
    #expect(again.lockState == .beforeFirstUnlock)
    #expect(
      await failure { try await again.unlock(Passphrase(Fixture.passphraseText)) }?.code
        == .wrongPassphrase)
    try await again.unlock(new)
    #expect(try await again.files.get("f")?.text == "y")
  }
}
