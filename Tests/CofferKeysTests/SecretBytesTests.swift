import TestSupport
import Testing

@Suite struct SecretBytesTests {
  /// With a mapping or more for each, the kernel would refuse long before this.
  @Test func aProcessCanHoldManyKeysAndEachStartsAsZeros() {
    let keys = (0..<70_000).map { SecretBytes(copying: UInt32($0).bigEndianBytes) }
    #expect(
      keys.enumerated().allSatisfy { $1.withBytes { Array($0) } == UInt32($0).bigEndianBytes })
    for size in [0, 32, 127, 128, 5_000] {
      _ = SecretBytes(randomCount: size)
      #expect(SecretBytes(capacity: size) { $0.count }.withBytes { $0.allSatisfy { $0 == 0 } })
    }
  }
}
