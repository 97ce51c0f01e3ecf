import CSodium
import CofferCore

/// A random key that opens a vault in the place of its passphrase, on any machine.
///
/// Its `text` is accepted wherever a `Passphrase` is, in any case and with any spacing.
public struct RecoveryKey: Sendable, CustomStringConvertible {
  private static let prefix: String = "coffer-recovery"
  private static let length: Int = 20

  private let secret: SecretBytes

  package init() { secret = SecretBytes(randomCount: Self.length) }

  /// Nil unless the text is a recovery key's.
  package init?(_ passphrase: Passphrase) {
    let compact = passphrase.bytes.withOwnBytes { text in
      SecretBytes(capacity: text.count) { kept in
        text.lazy.filter { $0 > 32 && $0 != 45 }.reduce(0) { count, byte in
          kept[count] = byte | 32
          return count + 1
        }
      }
    }
    let prefix = Self.prefix.utf8.filter { $0 != 45 }
    guard compact.count == prefix.count + Self.length * 2,
      compact.withOwnBytes({ $0.starts(with: prefix) })
    else { return nil }
    let secret = SecretBytes.produce(count: Self.length) { bytes in
      compact.withOwnBytes { text in
        let digits = text.baseAddress?.advanced(by: prefix.count).assumingMemoryBound(
          to: CChar.self)
        return digits.map { sodium_hex2bin(bytes, Self.length, $0, Self.length * 2, nil, nil, nil) }
          ?? -1
      }
    }
    guard let secret else { return nil }
    self.secret = secret
  }

  /// For writing down. Coffer cannot wipe this string.
  public var text: String {
    secret.withOwnBytes { SecretBytes.hex(of: $0) }.withOwnBytes { digits in
      stride(from: 0, to: digits.count, by: 5).reduce(Self.prefix) { text, start in
        text + "-" + String(decoding: digits[start..<start + 5], as: UTF8.self)
      }
    }
  }

  /// Always `<recovery key>`.
  public var description: String { "<recovery key>" }

  func keyPair(vaultID: [UInt8]) throws -> Sodium.BoxKeyPair {
    try Sodium.BoxKeyPair(
      seed: Sodium.deriveKey(from: secret, context: Array("coffer recovery slot ".utf8) + vaultID))
  }
}
