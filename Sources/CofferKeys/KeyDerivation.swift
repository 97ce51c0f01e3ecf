import CSodium
import CofferCore

/// How much work one guess at the passphrase takes.
public struct KDFCost: Sendable, Hashable, CustomStringConvertible {
  /// The spelling used on the command line.
  public let description: String

  /// About 250 ms on the machine that makes the vault; never under 64 MiB and 3 passes.
  public static let `default`: KDFCost = KDFCost(description: "default")
  /// About a second; never under 256 MiB and 3 passes.
  public static let strong: KDFCost = KDFCost(description: "strong")
  /// Nearly free, and so no protection. For fixtures.
  public static let test: KDFCost = KDFCost(description: "test")

  package static let all: [KDFCost] = [.default, .strong, .test]
}

/// The Argon2id parameters of a passphrase slot.
package struct KeyDerivation: Sendable, Equatable {
  static let saltLength: Int = 16
  private static let mebibyte: UInt32 = 1_024
  private static let passLimits: ClosedRange<UInt32> = 3...64
  private static let memoryLimits: ClosedRange<UInt32> = 64 * mebibyte...1_024 * mebibyte

  package var passes: UInt32
  package var kibibytes: UInt32
  var salt: [UInt8] = Sodium.randomBytes(saltLength)

  /// Whether this is cheaper than any real vault's.
  package var isTestCost: Bool {
    passes < Self.passLimits.lowerBound || kibibytes < Self.memoryLimits.lowerBound
  }

  /// The cost that this was calibrated for.
  package var cost: KDFCost {
    isTestCost ? .test : kibibytes >= 256 * Self.mebibyte ? .strong : .default
  }

  /// Times one derivation at the least cost allowed, and scales that up to the target.
  static func calibrated(for cost: KDFCost) throws -> KeyDerivation {
    if cost == .test { return KeyDerivation(passes: 1, kibibytes: 64) }
    let isStrong = cost == .strong
    let least = KeyDerivation(passes: 3, kibibytes: (isStrong ? 256 : 64) * mebibyte)
    let elapsed = try ContinuousClock().measure { _ = try least.deriveKey(from: Passphrase("-")) }
    let target: Duration = isStrong ? .seconds(1) : .milliseconds(250)
    return least.scaled(by: target / max(elapsed, .milliseconds(1)))
  }

  /// Memory grows first, since it costs an attacker most, but at most doubles, so that the vault
  /// still opens on a smaller machine.
  func scaled(by factor: Double) -> KeyDerivation {
    let memoryFactor = min(max(factor, 1), 2)
    let scaledPasses = (Double(passes) * max(factor / memoryFactor, 1)).rounded()
    return KeyDerivation(
      passes: UInt32(min(scaledPasses, Double(Self.passLimits.upperBound))),
      kibibytes: UInt32(Double(kibibytes / Self.mebibyte) * memoryFactor) * Self.mebibyte)
  }

  package func deriveKey(from passphrase: Passphrase) throws -> SecretBytes {
    if let derived = passphrase.derived, derived.derivation == self {
      return try derived.key.copy()
    }
    guard (1...Self.passLimits.upperBound).contains(passes),
      (8...Self.memoryLimits.upperBound).contains(kibibytes)
    else {
      throw CofferError(
        .damaged, "The keybag asks for a key derivation outside the limits of 1 GiB and 64 passes.",
        hint: "Restore the keybag from a backup.")
    }
    let key = try SecretBytes.produce(count: Sodium.keyLength) { key in
      try passphrase.bytes.withPointer { text in
        crypto_pwhash(
          key, UInt64(Sodium.keyLength), UnsafeRawPointer(text).assumingMemoryBound(to: CChar.self),
          UInt64(passphrase.bytes.count), salt, UInt64(passes), Int(kibibytes) * 1_024,
          crypto_pwhash_ALG_ARGON2ID13)
      }
    }
    guard let key else {
      throw CofferError(
        .io, "Deriving the key needs \(kibibytes / Self.mebibyte) MiB of memory, which is not free."
      )
    }
    return key
  }
}
