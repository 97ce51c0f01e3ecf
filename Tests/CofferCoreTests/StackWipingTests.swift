import CCofferShims
import Testing

@Suite struct StackWipingTests {
  private static let secret: UInt64 = 0x5EC2_E75E_C2E7_5EC2

  /// Goes down through frames that are mostly zeros, and returns where the deepest has left the secret.
  @inline(never) private func descend(from top: Int?, by depth: Int) -> Int {
    var frame = InlineArray<256, UInt64>(repeating: 0)
    return withUnsafeMutableBytes(of: &frame) { bytes in
      let here = Int(bitPattern: bytes.baseAddress)
      bytes.storeBytes(of: Self.secret, as: UInt64.self)
      return (top ?? here) - here < depth ? descend(from: top ?? here, by: depth) : here
    }
  }

  @Test(arguments: [8 << 10, 24 << 10, 48 << 10])
  func theQuickWipeGoesAsDeepAsCallsHaveGone(depth: Int) {
    let left = UnsafePointer<UInt64>(bitPattern: descend(from: nil, by: depth))!
    let before = left.pointee
    coffer_wipe_used_stack()
    let after = left.pointee
    #expect(before == Self.secret && after == 0)
  }
}
