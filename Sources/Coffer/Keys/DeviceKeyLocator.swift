import Glibc

/// Decides where a vault's device key is, or is to be made.
struct DeviceKeyLocator: Sendable {
  let directory: VaultDirectory
  let vaultID: [UInt8]
  /// The path that the caller gave, which leaves no choice.
  let chosen: String?
  /// The path in the keybag.
  let recorded: String?

  /// The keys that are present, the likeliest first. Throws for one that cannot be read.
  func existing() throws -> [DeviceKey] {
    try (chosen.map { [$0] } ?? [reachable, standard()].compactMap { $0 }).compactMap(
      DeviceKey.load)
  }

  /// The recorded path, unless it is of another machine or another user.
  private var reachable: String? {
    recorded.flatMap {
      (try? FileSystem.kind(of: FileSystem.parent(of: $0) + "/.")) == .directory ? $0 : nil
    }
  }

  /// Makes the key if it is absent.
  func obtain() throws -> DeviceKey {
    guard let path = try chosen ?? reachable ?? standard() else {
      throw CofferError(
        .invalidInput, "There is no state directory for the device key.",
        hint: "Name a path for it, or set XDG_STATE_HOME.")
    }
    guard try !directory.contains(path) else {
      throw CofferError(
        .refused, "The device key \(path) would be inside the vault, and go with every copy of it.",
        hint: "Keep it somewhere else.")
    }
    return try DeviceKey.loadOrCreate(at: FileSystem.absolute(path))
  }

  /// Named for the vault, so that a new vault at an old path gets a new key.
  private func standard() throws -> String? {
    let service = environmentValue("STATE_DIRECTORY")?.split(separator: ":").first.map(String.init)
    let home = environmentValue("HOME") ?? Self.accountHome()
    return try [service, environmentValue("XDG_STATE_HOME"), home.map { $0 + "/.local/state" }]
      .compactMap { $0.map { "\($0)/coffer/\(vaultID.hex).device-key" } }
      .first { try $0.hasPrefix("/") && !directory.contains($0) }
  }

  private static func accountHome() -> String? {
    getpwuid(geteuid())?.pointee.pw_dir.map { String(cString: $0) }
  }
}
