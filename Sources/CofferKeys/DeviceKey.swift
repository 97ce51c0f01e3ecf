import CofferCore

/// A random secret, kept outside the vault, that opens the `none` protection class.
package struct DeviceKey: Sendable {
  /// What a vault's device keys are tied to, besides their own bytes.
  package struct Binding: OptionSet, Sendable {
    package let rawValue: UInt8

    package init(rawValue: UInt8) { self.rawValue = rawValue }

    package static let machineID: Binding = Binding(rawValue: 1)
    package static let applicationSecret: Binding = Binding(rawValue: 2)
    /// The key comes only from a systemd credential.
    package static let credential: Binding = Binding(rawValue: 4)

    package var isToMachine: Bool { !isDisjoint(with: [.machineID, .credential]) }
  }

  private static let lengths: ClosedRange<Int> = 32...4_096

  package let path: String
  fileprivate let secret: SecretBytes
  package private(set) var binding: Binding = []

  /// Nil only if the file is absent. A file that cannot be read is an error, and is left alone.
  package static func load(from path: String) throws -> DeviceKey? {
    try locating("The device key") {
      guard let file = try File(ifPresent: path) else { return nil }
      guard let secret = try SecretBytes.read(file, limit: lengths.upperBound),
        lengths.contains(secret.count)
      else {
        throw CofferError(
          .invalidInput,
          "\(path) does not hold \(lengths.lowerBound) to \(lengths.upperBound) bytes.",
          hint: "Put the right file back, or name another device key.")
      }
      return DeviceKey(path: path, secret: secret)
    }
  }

  package static func loadOrCreate(at path: String) throws -> DeviceKey {
    if let key = try load(from: path) { return key }
    try locating("The device key") {
      try FileSystem.makeDirectory(FileSystem.parent(of: path))
      try SecretBytes(randomCount: Sodium.keyLength).withBytes {
        try FileSystem.createIfAbsent(path, with: $0)
      }
    }
    guard let key = try load(from: path) else {
      throw CofferError(.io, "The device key \(path) is a link to nothing.")
    }
    return key
  }

  /// This key, made useless without `ingredient` too.
  package func bound(_ binding: Binding, to ingredient: [UInt8]) throws -> DeviceKey {
    let context =
      Array("coffer device binding ".utf8) + [binding.rawValue] + Sodium.digest(ingredient)
    let mixed = try wipingStack { try Sodium.deriveKey(from: secret, context: context) }
    return DeviceKey(path: path, secret: mixed, binding: self.binding.union(binding))
  }

  /// Differs for each vault, even when vaults share a device key.
  func keyPair(vaultID: [UInt8]) throws -> Sodium.BoxKeyPair {
    let context = Array("coffer device slot ".utf8) + vaultID
    return try Sodium.BoxKeyPair(seed: Sodium.deriveKey(from: secret, context: context))
  }
}

/// Encrypts the keychain items that are for one device only.
package struct DeviceItemKey: Sendable {
  private let key: SecretBytes

  package init(_ device: DeviceKey, vaultID: [UInt8]) throws {
    key = try wipingStack {
      try Sodium.deriveKey(
        from: device.secret, context: Array("coffer device items ".utf8) + vaultID)
    }
    tag = try key.fingerprint
  }

  /// Marks this device's items.
  package let tag: [UInt8]

  package func encrypt(_ value: SecretBytes, context: [UInt8]) throws -> [UInt8] {
    try wipingStack { try Sodium.encrypt(value, key: key, context: context) }
  }

  package func decrypt(_ box: [UInt8], context: [UInt8]) throws -> SecretBytes? {
    try wipingStack { try Sodium.decrypt(box, key: key, context: context) }
  }
}
