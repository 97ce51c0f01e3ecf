import TestSupport
import Testing

@Suite struct PassphraseTests {
  @Test func composedAndDecomposedAreTheSame() {
    #expect(Passphrase("caf\u{E9} cr\u{E8}me 7") == Passphrase("cafe\u{301} cre\u{300}me 7"))
    #expect(Passphrase("caf\u{E9}") != Passphrase("cafe"))
    #expect(Passphrase("\u{FB01}x") != Passphrase("fix"), "NFC, not NFKC")
  }

  static let text = "caf\u{E9} \u{1F511} lanterns"

  @Test(arguments: [
    Array(text.utf8), Array((text + "\n").utf8), Array((text + "\r\n").utf8),
    Array(("\u{FEFF}" + text + "\r\n").utf8),
    ("\u{FEFF}" + text + "\r\n").utf16.flatMap(\.byteSwapped.bigEndianBytes),
    ("\u{FEFF}" + text).utf16.flatMap(\.bigEndianBytes),
  ])
  func fileReadsTheSameHoweverSaved(bytes: [UInt8]) throws {
    let scratch = try ScratchDirectory()
    #expect(try Passphrase(contentsOfFile: scratch.write(bytes, to: "p")) == Passphrase(Self.text))
  }

  @Test func onlyOneLineEndIsDropped() throws {
    let scratch = try ScratchDirectory()
    #expect(
      try Passphrase(contentsOfFile: scratch.write(" a \n\n".utf8, to: "p")) == Passphrase(" a \n"))
  }

  @Test(arguments: [[0x63, 0xE9, 0x20], [UInt8](repeating: 65, count: 5_000)])
  func unusableFileIsRefused(bytes: [UInt8]) throws {
    let scratch = try ScratchDirectory()
    let path = try scratch.write(bytes, to: "p")
    #expect(failureNow { try Passphrase(contentsOfFile: path) }?.code == .invalidInput)
  }

  @Test(arguments: [
    "", "x7#Qp!v9Lw2", "password1234", "qwertyuiop12345", "aaaaaaaaaaaaaaaaaaaaaaaa",
    "blume blume blume blume", "SchmetterlingSchmetterling", "пароль пароль пароль",
  ])
  func weakIsRefused(text: String) {
    #expect(failureNow(Passphrase(text).checkStrength)?.code == .weakPassphrase)
  }

  @Test(arguments: [
    "correct horse battery staple", "it's \"x\";-- maple 41", "café crème 7 lanterns",
    "x7#Qp!v9Lw2z", "синий трактор везёт арбузы", "the fox and the hen and the old barn owl",
  ])
  func strongIsAccepted(text: String) {
    #expect(failureNow(Passphrase(text).checkStrength) == nil)
  }

  @Test func neverPrints() {
    var dumped = ""
    dump(Passphrase("hunter2 hunter3"), to: &dumped)
    #expect(!(dumped + String(reflecting: Passphrase("hunter2"))).contains("hunter"))
    #expect(!dumped.contains("0x"))
  }
}
