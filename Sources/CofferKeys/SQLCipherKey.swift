import CofferCore

/// The passphrase or raw key of a SQLCipher file outside a vault. Unlike a `Passphrase` it is not
/// normalised, since SQLCipher takes the bytes as they are.
public struct SQLCipherKey: Sendable, CustomStringConvertible {
  package let bytes: SecretBytes

  /// A passphrase, or a raw key as `x'…'`. Coffer cannot wipe the string itself.
  public init(_ text: String) { bytes = SecretBytes(copying: text.utf8) }

  /// Reads it as `Passphrase(contentsOfFile:)` does.
  public init(contentsOfFile path: String) throws {
    bytes = try Passphrase.text(ofFile: path)
    guard bytes.count > 0 else { throw CofferError(.invalidInput, "\(path) is empty.") }
  }

  /// Always `<key>`.
  public var description: String { "<key>" }

  /// What may be meant: bare hexadecimal can be a raw key too, and text can have been normalised.
  package var readings: [SecretBytes] {
    let isHex =
      [64, 96].contains(bytes.count)
      && bytes.withOwnBytes { $0.allSatisfy { Character(Unicode.Scalar($0)).isHexDigit } }
    guard isHex else { return [bytes] + [Passphrase.normalized(bytes)].filter { $0 != bytes } }
    let raw = SecretBytes(capacity: bytes.count + 3) { buffer in
      buffer.copyBytes(from: "x'".utf8)
      bytes.withOwnBytes {
        UnsafeMutableRawBufferPointer(rebasing: buffer[2...]).copyMemory(from: $0)
      }
      buffer[buffer.count - 1] = UInt8(ascii: "'")
      return buffer.count
    }
    return [raw, bytes]
  }
}
