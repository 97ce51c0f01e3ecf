import TestSupport
import Testing

@Suite struct SecretBytesTests {
  @Test func aWipedKeyRefusesEveryUse() throws {
    let key = SecretBytes(randomCount: 32)
    let (twin, zeros) = (try key.copy(), SecretBytes(capacity: 32) { $0.count })
    key.wipe()
    let uses: [() throws -> Any] = [
      { try key.withBytes { _ in } }, key.copy, { try key.fingerprint },
      { try AppendKey(seed: key) }, { try Ratchet(seed: key, context: []) },
      { try PageAuthenticator(fileKey: key, salt: []) }, { try Sodium.signature(of: [], key: key) },
      { try SecretStream(secret: key, context: Array(1...16)) },
    ]
    for use in uses { #expect(failureNow(use)?.code == .locked) }
    #expect(key != zeros && key != twin && key != key && twin != zeros)
  }

  @Test func aUseThatIsUnderWaySeesTheWholeKeyAndThenZeroesIt() throws {
    let key = SecretBytes(copying: Array(1...32))
    let escaped = try key.withBytes { bytes in
      key.wipe()
      #expect(Array(bytes) == Array(1...32))
      return bytes
    }
    withExtendedLifetime(key) { #expect(escaped.allSatisfy { $0 == 0 }) }
  }
  /// With a mapping or more for each, the kernel would refuse long before this.
  @Test func aProcessCanHoldManyKeysAndEachStartsAsZeros() {
    let keys = (0..<70_000).map { SecretBytes(copying: UInt32($0).bigEndianBytes) }
    #expect(
      keys.enumerated().allSatisfy { $1.withOwnBytes { Array($0) } == UInt32($0).bigEndianBytes })
    for size in [0, 32, 127, 128, 5_000] {
      _ = SecretBytes(randomCount: size)
      #expect(SecretBytes(capacity: size) { $0.count }.withOwnBytes { $0.allSatisfy { $0 == 0 } })
    }
  }
}
