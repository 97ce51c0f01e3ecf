import CSodium

/// A key that moves forward with each use. Its present state cannot give an earlier one, so
/// whoever takes it cannot forge what came before.
package struct Ratchet: Equatable {
  package private(set) var state: [UInt8]

  package init(seed: SecretBytes, context: [UInt8]) throws {
    state = try Sodium.authenticator(of: context, key: seed)
  }

  package init(state: [UInt8]) { self.state = state }

  /// Authenticates `message`, and moves on.
  package mutating func tag(_ message: [UInt8]) -> [UInt8] {
    defer { advance() }
    return keyedDigest([1] + message)
  }

  package mutating func advance() { state = keyedDigest([0]) }

  private func keyedDigest(_ bytes: [UInt8]) -> [UInt8] {
    var digest = [UInt8](repeating: 0, count: Sodium.digestLength)
    crypto_generichash(&digest, digest.count, bytes, UInt64(bytes.count), state, state.count)
    return digest
  }
}
