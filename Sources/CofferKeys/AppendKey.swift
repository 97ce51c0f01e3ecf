import CofferCore

/// The key pair of a compartment's sealed appends. Anyone with the public key can seal; only the
/// seed opens.
package struct AppendKey {
  private let pair: Sodium.BoxKeyPair

  package static func newSeed() -> SecretBytes { SecretBytes(randomCount: Sodium.keyLength) }

  package init(seed: SecretBytes) throws {
    guard seed.count == Sodium.keyLength else { throw Self.malformed }
    pair = try wipingStack { try Sodium.BoxKeyPair(seed: seed) }
  }

  package var publicKey: [UInt8] { pair.publicKey.withOwnBytes { Array($0) } }

  package static func seal(_ contents: SecretBytes, to publicKey: [UInt8]) throws -> [UInt8] {
    guard publicKey.count == Sodium.keyLength else { throw malformed }
    return try wipingStack { try Sodium.seal(contents, to: SecretBytes(copying: publicKey)) }
  }

  /// Nil if it was altered, or sealed to another key.
  package func open(_ box: [UInt8]) throws -> SecretBytes? {
    try wipingStack { try pair.open(box) }
  }

  private static let malformed: CofferError = CofferError(
    .damaged, "The key for sealed appends is malformed.")
}
