import TestSupport
import Testing

@Suite struct NestingTests {
  static func run<T>(on vault: Vault, writing: Bool, _ body: () throws -> T) throws -> T {
    try writing ? vault.write { _ in try body() } : vault.read { _ in try body() }
  }

  @Test(arguments: [true, false], [true, false])
  func comingBackToAVaultIsRefused(outerWrites: Bool, innerWrites: Bool) async throws {
    let (first, second) = (try await Fixture(), try await Fixture())
    let handle = try await first.second()
    let codes = try await WorkerPool().run {
      try Self.run(on: first.vault, writing: outerWrites) {
        try Self.run(on: second.vault, writing: true) {
          [first.vault, handle, second.vault].map { vault in
            failureNow { try Self.run(on: vault, writing: innerWrites) {} }?.code
          }
        }
      }
    }
    #expect(codes == [.misuse, .misuse, .misuse])
    #expect(try await handle.lines("SELECT 1") == ["1"])
  }

  @Test func ofTwoWritesNestedInOppositeOrdersOneIsRefused() async throws {
    let fixtures = [try await Fixture(), try await Fixture()]
    let begun = [Signal(), Signal()]
    let tasks = [0, 1].map { index in
      Task {
        await failure {
          try await fixtures[index].vault.write { _ in
            begun[index].fire()
            begun[1 - index].block()
            try fixtures[1 - index].vault.write { _ in }
          }
        }?.code
      }
    }
    #expect(await Set([tasks[0].value, tasks[1].value]) == [nil, .misuse])
  }
}
