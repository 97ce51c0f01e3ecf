import TestSupport
import Testing

@testable import CofferSQL

@Suite struct BindingTests {
  /// Of each three, some fit in the statement's own room and some do not.
  @Test func valuesOfEveryLengthComeBack() throws {
    let connection = try Connection.inMemory()
    defer { connection.close() }
    let statement = try connection.prepare("SELECT ?, ?, upper(?)")
    for length in 0...600 {
      let (text, bytes) = (
        String(repeating: "a", count: length), [UInt8](repeating: 7, count: 600 - length)
      )
      #expect(
        try statement.rows([.text(text), .blob(bytes), .text("a short one")])[0].values == [
          .text(text), .blob(bytes), .text("A SHORT ONE"),
        ])
    }
  }

  @Test func theRoomIsWipedAndUsedAgain() throws {
    var room = BoundBytes()
    let secret = [UInt8](repeating: 9, count: 400)
    let copy = UnsafeRawBufferPointer(start: secret.withUnsafeBytes { room.keep($0) }, count: 400)
    let (kept, second) = (Array(copy), secret.withUnsafeBytes { room.keep($0) })
    room.wipe()
    let (left, third) = (Array(copy), secret.withUnsafeBytes { room.keep($0) })
    #expect(kept == secret && second == nil)
    #expect(left == [UInt8](repeating: 0, count: 400) && third == copy.baseAddress)
  }
}
