import Foundation
import TestSupport
import Testing

/// Every protection class and accessibility, in every lock state.
@Suite struct ProtectionTableTests {
  enum Access { case open, appendOnly, closed }

  static let states: [LockState] = [.beforeFirstUnlock, .unlocked, .locked]
  static let classes: [ProtectionClass: [Access]] = [
    .complete: [.closed, .open, .closed],
    .completeUnlessOpen: [.appendOnly, .open, .appendOnly],
    .untilFirstUnlock: [.closed, .open, .open],
    .none: [.open, .open, .open],
  ]
  static let accessibilities: [KeychainItem.Accessibility: [Bool]] = [
    .whenUnlocked: [false, true, false], .whenUnlockedThisDeviceOnly: [false, true, false],
    .whenPassphraseSet: [false, true, false],
    .afterFirstUnlock: [false, true, true], .afterFirstUnlockThisDeviceOnly: [false, true, true],
    .always: [true, true, true], .alwaysThisDeviceOnly: [true, true, true],
  ]

  static func refusal(isOpen: Bool, in state: LockState) -> CofferError.Code? {
    state == .closed ? .closed : isOpen ? nil : .locked
  }

  @Test(arguments: ProtectionClass.allCases, LockState.allCases)
  func tablesAndFiles(protection: ProtectionClass, state: LockState) async throws {
    let access =
      try Self.states.firstIndex(of: state).map { try #require(Self.classes[protection])[$0] }
      ?? .closed
    let fixture = try await Fixture(
      schema:
        "-- coffer:class consumer-grade\n-- coffer:protection \(protection)\nCREATE TABLE t (n)")
    let options = FileOptions(.consumerGrade, protection: protection)
    try await fixture.vault.execute("INSERT INTO t VALUES (1)")
    try await fixture.vault.files.put(Data("old"), as: "f", options: options)
    try await fixture.enter(state)

    let (vault, expected) = (fixture.vault, Self.refusal(isOpen: access == .open, in: state))
    #expect(vault.isAvailable(protection) == (access == .open))
    #expect(await failure { try await vault.lines("SELECT * FROM t") }?.code == expected)
    #expect(await failure { try await vault.execute("INSERT INTO t VALUES (2)") }?.code == expected)
    #expect(
      await failure { try await vault.append(["n": 3], to: "t") }?.code
        == Self.refusal(isOpen: access != .closed, in: state))
    #expect(await failure { try await vault.files.get("f") }?.code == expected)
    #expect(
      await failure { try await vault.files.put(Data("new"), as: "f", options: options) }?.code
        == expected)
    #expect(
      await failure { try await vault.files.get("absent") }?.code
        == Self.refusal(isOpen: true, in: state))

    try await fixture.restart()
    try await fixture.vault.unlock()
    #expect(
      try await fixture.vault.lines("SELECT n FROM t")
        == [.open: ["1", "2", "3"], .appendOnly: ["1", "3"], .closed: ["1"]][access])
    #expect(try await fixture.vault.files.get("f")?.text == (access == .open ? "new" : "old"))
  }

  @Test(arguments: KeychainItem.Accessibility.allCases, LockState.allCases)
  func keychain(accessibility: KeychainItem.Accessibility, state: LockState) async throws {
    let isOpen =
      try Self.states.firstIndex(of: state).map {
        try #require(Self.accessibilities[accessibility])[$0]
      } ?? false
    let fixture = try await Fixture()
    func item(_ account: String, _ kind: KeychainItem.Kind = .token) -> KeychainItem {
      KeychainItem(service: "s", account: account, kind: kind, accessibility: accessibility)
    }
    for account in ["kept", "doomed"] {
      try await fixture.vault.keychain.add(Data("old"), as: item(account))
    }
    try await fixture.enter(state)

    let (keychain, expected) = (fixture.vault.keychain, Self.refusal(isOpen: isOpen, in: state))
    #expect(
      await failure { try await keychain.get(service: "s", account: "kept") }?.code == expected)
    #expect(
      (try? await keychain.get(service: "s", account: "kept"))?.text == (isOpen ? "old" : nil))
    #expect(
      await failure { try await keychain.update(Data("new"), service: "s", account: "kept") }?.code
        == expected)
    #expect(
      await failure { try await keychain.delete(service: "s", account: "doomed") }?.code == expected
    )
    let kind: KeychainItem.Kind = accessibility.protection == .none ? .token : .credential
    #expect(
      await failure { try await keychain.add(Data("added"), as: item("added", kind)) }?.code
        == expected)
    if state != .closed {
      #expect(try await keychain.get(service: "s", account: "absent") == nil)
      #expect(try await keychain.items().isPartial == !isOpen)
    }

    try await fixture.restart()
    try await fixture.vault.unlock()
    #expect(
      try await fixture.vault.keychain.items().items.map(\.account)
        == (isOpen ? ["added", "kept"] : ["doomed", "kept"]))
    #expect(
      try await fixture.vault.keychain.get(service: "s", account: "kept")?.text
        == (isOpen ? "new" : "old"))
  }
}
