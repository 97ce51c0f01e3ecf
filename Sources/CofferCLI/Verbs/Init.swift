import Coffer

extension Verb {
  private static let noPassphrase: Option = Option(
    name: "no-passphrase", help: "Use the device key alone. For consumer-grade data only.")
  private static let bindMachine: Option = Option(
    name: "bind-machine",
    help: "Mix the machine's id into the device key, so that it opens nothing elsewhere.")

  static let initialize: Verb = Verb(
    name: "init", summary: "Make a vault.", options: [noPassphrase, .kdfCost, bindMachine],
    details: """
      A passphrase has at least 12 characters and is hard to guess. It opens any copy of the vault,
      and only a recovery key can reset it. The device key is made too, outside the vault.
      """, example: "coffer init --vault /var/lib/kiosk/vault"
  ) { invocation in
    guard !invocation.has(noPassphrase) || !invocation.has(.passphraseFile) else {
      throw invocation.mistake("Choose --no-passphrase or --passphrase-file, not both.")
    }
    // Before anyone types a passphrase twice for nothing.
    try Vault.requireRoom(at: invocation.vaultPath)
    var configuration = try invocation.configuration()
    configuration.bindsDeviceKeyToMachine = invocation.has(bindMachine)
    let cost = invocation.kdfCost ?? .default
    let vault = try await Vault.create(
      at: invocation.vaultPath,
      passphrase: invocation.has(noPassphrase)
        ? nil : PassphraseSource(invocation).read(newBy: "--passphrase-file, or --no-passphrase"),
      cost: cost, configuration: configuration)
    await vault.close()
    if cost == .test {
      Console.note("note: The test cost protects nothing. Use it for fixtures only.")
    }
    try invocation.print(
      json: JSON([
        "vault": .text(vault.path), "device_key": JSON(describing: vault.deviceKeyPath),
        "has_passphrase": .bool(vault.hasPassphrase), "kdf_cost": JSON(describing: cost),
      ]),
      text: "Made the vault \(vault.path).\nIts device key is \(vault.deviceKeyPath ?? "absent").")
  }
}
