import Foundation
import TestSupport
import Testing

@Suite struct MemoryTests {
  let directory: ScratchDirectory
  let needles: [String: [UInt8]]

  init() async throws {
    let (value, passphrase) = (
      "a stored value 7f3c9e51 that must vanish", "only the parent knows 4471 otters"
    )
    directory = try ScratchDirectory()
    let configuration = Vault.Configuration.with { [directory] in
      $0.deviceKeyPath = directory["device-key"]
    }
    let vault = try await Vault.create(
      at: directory["vault"], passphrase: Passphrase(passphrase), cost: .test,
      configuration: configuration)
    let schema = """
      @high CREATE TABLE secrets (id INTEGER PRIMARY KEY, value); @low CREATE TABLE notes (a);
      -- coffer:class sensitive
      -- coffer:protection complete-unless-open
      CREATE TABLE log (value);
      """
    try directory.write(classed(schema).utf8, to: "Schemas/1_schema.sql")
    try await vault.migrate(from: directory["Schemas"])
    try await vault.write {
      try $0.execute("INSERT INTO secrets VALUES (1, \(value)), (2, json_object('k', \(value)))")
    }
    let (hex, held) = (
      try await vault.exportKey(forTable: "secrets").hex,
      try await vault.exportKey(forTable: "log").hex
    )
    await vault.lock()
    try await vault.append(["value": value], to: "log")
    await vault.close()
    try directory.write(passphrase.utf8, to: "passphrase")
    let derivation = try #require(
      try KeybagFiles(directory: Directory(vault.path)).load().newest.derivation)
    needles = [
      "key": [UInt8](hex: hex)!, "hex key": Array(hex.utf8), "held key": [UInt8](hex: held)!,
      "value": Array(value.utf8),
      "passphrase": Array(passphrase.utf8),
      "derived key": try derivation.deriveKey(from: Passphrase(passphrase)).withOwnBytes {
        Array($0)
      },
    ]
  }

  @Test(arguments: [
    "ordinaryUse", "everythingStuck", "writeOutlivesLock", "releasedHold", "idleClose",
    "remoteUnlock", "pinnedReadStuck", "largeErasure", "briefFetches",
  ])
  func lockLeavesNoKeyOrValue(scenario: String) async throws {
    let child = try Subprocess([Subprocess.product("TestChild"), scenario, directory.path])
    if scenario == "remoteUnlock" {
      try #require(await child.readLine() == "waiting")
      try await VaultProcess.all(at: directory["vault"])[0].unlock(
        Passphrase(contentsOfFile: directory["passphrase"]))
      child.send("")
    }
    try #require(await child.readLine() == "unlocked")
    #expect(try child.scanMemory(for: needles) == ["key", "hex key", "held key", "value"])
    child.send("")
    try #require(await child.readLine() == "locked")
    #expect(try child.scanMemory(for: needles) == (scenario == "idleClose" ? ["held key"] : []))
  }

  /// Only root can read the memory of a process that has made itself undumpable.
  @Test(.enabled(if: geteuid() == 0), arguments: [[], ["--json"], ["--csv"]])
  func soDoesTheShell(format: [String]) async throws {
    let shell = try Subprocess(
      [
        Subprocess.product("coffer"), "shell", "--vault", directory["vault"], "--device-key",
        directory["device-key"], "--passphrase-file", directory["passphrase"],
      ] + format)
    let value = String(decoding: needles["value"]!, as: UTF8.self)
    shell.send(
      "INSERT INTO secrets (value) VALUES ('\(value)'); INSERT INTO secrets SELECT * FROM secrets; SELECT value FROM secrets ORDER BY value; SELECT 'end' AS x;"
    )
    while case let line = await shell.readLine(), !line.contains("end") {
      try #require(!line.isEmpty)
    }
    let before = try shell.scanMemory(for: needles)
    #expect(before.contains("key") && before.isDisjoint(with: ["passphrase", "derived key"]))
    shell.send(".lock")
    try #require(await shell.readLine() == "locked")
    #expect(try shell.scanMemory(for: needles) == [])
  }
}
