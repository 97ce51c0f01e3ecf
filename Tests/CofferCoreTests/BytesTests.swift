import Glibc
import TestSupport
import Testing

@Suite struct BytesTests {
  @Test func hexGoesBothWays() {
    #expect([0, 15, 16, 171, 255].hex == "000f10abff")
    #expect([UInt8](hex: "000F10aBff") == [0, 15, 16, 171, 255])
    #expect([UInt8]().hex == "" && [UInt8](hex: "") == [])
  }

  @Test(arguments: ["a", "abc", "0g", "ab ", " ab", "ab\0", "ab\0cd", "0x10", "éé"])
  func whatIsNotPairsOfDigitsIsNotHex(text: String) { #expect([UInt8](hex: text) == nil) }

  @Test func aJSONEscapeMayBeAPair() throws {
    #expect(try JSON(parsing: Array(#""\ud83d\ude00""#.utf8)).text == "\"😀\"")
    for broken in [#""\ud83d""#, #""\ud83d\u0041""#, #""\ude00""#] {
      #expect(failureNow { try JSON(parsing: Array(broken.utf8)) }?.code == .invalidInput)
    }
  }

  @Test func aTemporaryDirectoryIsPrivateAndItsRemovalFollowsNoLink() throws {
    let other = try ScratchDirectory()
    let kept = try other.write([1], to: "kept")
    var directory: TemporaryDirectory? = try TemporaryDirectory()
    let path = try #require(directory?.path)
    #expect(!FileSystem.isOpenToOthers(path))
    #expect(symlink(other.path, path + "/link") == 0)
    directory = nil
    #expect(try FileSystem.kind(of: path) == nil)
    #expect(try contents(kept) == [1])
  }
}
