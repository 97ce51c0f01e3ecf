import Glibc

/// Decides where a vault's device key is, or is to be made, and binds it as the vault requires.
struct DeviceKeyLocator: Sendable {
  private static let credentialName: String = "coffer.device-key"

  private let vaultPath: String
  private let vaultID: [UInt8]
  private let configuration: Vault.Configuration
  /// The path in the keybag.
  private let recorded: String?
  private let binding: DeviceKey.Binding

  init(vaultPath: String, keybag: Keybag, configuration: Vault.Configuration) {
    self.vaultPath = vaultPath
    self.configuration = configuration
    vaultID = keybag.vaultID
    recorded = keybag.deviceKeyPath
    binding = keybag.deviceBinding
  }

  /// For a vault that is being made. Its binding then holds for every device that it enrols.
  init(vaultPath: String, vaultID: [UInt8], configuration: Vault.Configuration) throws {
    self.vaultPath = vaultPath
    self.vaultID = vaultID
    self.configuration = configuration
    recorded = nil
    var binding: DeviceKey.Binding = configuration.bindsDeviceKeyToMachine ? .machineID : []
    if configuration.applicationSecret != nil { binding.insert(.applicationSecret) }
    if configuration.deviceKeyPath == nil, try Self.credential(configuration) != nil {
      binding.insert(.credential)
    }
    self.binding = binding
  }

  /// Whether this process has what the binding needs. An operator's command line may not.
  var canHaveKey: Bool {
    (!binding.contains(.applicationSecret) || configuration.applicationSecret != nil)
      && (!binding.contains(.credential) || (try? Self.credential(configuration)) != nil)
  }

  /// The keys that are present, the likeliest first. Throws for one that cannot be read.
  func existing() throws -> [DeviceKey] {
    guard canHaveKey else { return [] }
    let paths =
      try fixedPath().map { [$0] }
      ?? [Self.credential(configuration), reachable, standard()].compactMap { $0 }
    return try paths.compactMap(DeviceKey.load).compactMap { key in
      // On a machine with no id, the passphrase must still open the vault.
      try? bind(key)
    }
  }

  /// Makes the key if it is absent. The keybag must have proved authentic: it says where.
  func obtain() throws -> DeviceKey {
    guard let path = try fixedPath() ?? Self.credential(configuration) ?? reachable ?? standard()
    else {
      throw CofferError(
        .invalidInput, "There is no state directory for the device key.",
        hint: "Name a path for it, or set XDG_STATE_HOME.")
    }
    guard try !FileSystem.isInside(path, vaultPath) else {
      throw CofferError(
        .refused, "The device key \(path) would be inside the vault, and go with every copy of it.",
        hint: "Keep it somewhere else.")
    }
    return try bind(DeviceKey.loadOrCreate(at: FileSystem.absolute(path)))
  }

  private func bind(_ key: DeviceKey) throws -> DeviceKey {
    var key = key
    if binding.contains(.credential) { key = try key.bound(.credential, to: []) }
    if binding.contains(.machineID) { key = try key.bound(.machineID, to: machineID()) }
    if binding.contains(.applicationSecret) {
      key = try key.bound(.applicationSecret, to: configuration.applicationSecret ?? [])
    }
    return key
  }

  private func machineID() throws -> [UInt8] {
    let id = try File(ifPresent: configuration.machineIDPath)?.read(32, at: 0) ?? []
    guard id.count == 32 else {
      throw CofferError(
        .invalidInput,
        "This machine has no id in \(configuration.machineIDPath) to bind the device key to.",
        hint: "Run systemd-machine-id-setup.")
    }
    return id
  }

  /// The path that leaves no choice, if there is one.
  private func fixedPath() throws -> String? {
    binding.contains(.credential) ? try Self.credential(configuration) : configuration.deviceKeyPath
  }

  private static func credential(_ configuration: Vault.Configuration) throws -> String? {
    try configuration.credentialsDirectory.map { "\($0)/\(credentialName)" }.flatMap {
      try FileSystem.kind(of: $0) == nil ? nil : $0
    }
  }

  /// The recorded path, unless it is of another machine or another user, or is a pipe or a device.
  private var reachable: String? {
    recorded.flatMap {
      let isReachable = (try? FileSystem.kind(of: FileSystem.parent(of: $0) + "/.")) == .directory
      return isReachable && (try? FileSystem.kind(of: $0)) != .other ? $0 : nil
    }
  }

  /// Named for the vault, so that a new vault at an old path gets a new key.
  private func standard() throws -> String? {
    let service = environmentValue("STATE_DIRECTORY")?.split(separator: ":").first.map(String.init)
    let home = environmentValue("HOME") ?? Self.accountHome()
    return try [service, environmentValue("XDG_STATE_HOME"), home.map { $0 + "/.local/state" }]
      .compactMap { $0.map { "\($0)/coffer/\(vaultID.hex).device-key" } }
      .first { try $0.hasPrefix("/") && !FileSystem.isInside($0, vaultPath) }
  }

  private static func accountHome() -> String? {
    getpwuid(geteuid())?.pointee.pw_dir.map { String(cString: $0) }
  }
}
