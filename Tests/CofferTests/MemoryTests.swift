import TestSupport
import Testing

@Suite struct MemoryTests {
  @Test(arguments: ["ordinaryUse", "everythingStuck", "writeOutlivesLock"])
  func lockLeavesNoKeyOrValue(scenario: String) async throws {
    let value = "a stored value 7f3c9e51 that must vanish"
    let (directory, passphrase) = (try ScratchDirectory(), "only the parent knows 4471 otters")
    let vault = try await Vault.create(
      at: directory["vault"], passphrase: Passphrase(passphrase), cost: .test,
      configuration: .with { $0.deviceKeyPath = directory["device-key"] })
    try directory.write(
      classed(
        "@high CREATE TABLE secrets (id INTEGER PRIMARY KEY, value); @low CREATE TABLE notes (a)"
      ).utf8,
      to: "Schemas/1_schema.sql")
    try await vault.migrate(from: directory["Schemas"])
    try await vault.write { try $0.execute("INSERT INTO secrets VALUES (1, \(value))") }
    let hex = Array(try await vault.exportKey(forTable: "secrets").hex)
    await vault.close()
    try directory.write(passphrase.utf8, to: "passphrase")
    let needles = [
      "key": stride(from: 0, to: 64, by: 2).map { UInt8(String(hex[$0...$0 + 1]), radix: 16)! },
      "hex key": Array(String(hex).utf8), "value": Array(value.utf8),
      "passphrase": Array(passphrase.utf8),
    ]

    let child = try Subprocess([Subprocess.product("TestChild"), scenario, directory.path])
    try #require(await child.readLine() == "unlocked")
    let before = try child.scanMemory(for: needles)
    #expect(before == ["key", "hex key", "value"])
    child.send("")
    try #require(await child.readLine() == "locked")
    let after = try child.scanMemory(for: needles)
    #expect(after == [])
  }
}
