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

  @Test func aNestedReadDoesNotWaitForAReadersTurn() async throws {
    let configuration = Vault.Configuration.with { $0.maximumReaders = 1 }
    let fixtures = [
      try await Fixture(configuration: configuration),
      try await Fixture(configuration: configuration),
    ]
    let begun = [Signal(), Signal()]
    let tasks = [0, 1].map { index in
      Task {
        try await fixtures[index].vault.read { _ in
          begun[index].fire()
          begun[1 - index].block()
          return try fixtures[1 - index].vault.read { try $0.fetchOne(Int.self, "SELECT 1") }
        }
      }
    }
    for task in tasks { #expect(try await task.value == 1) }
  }

  @Test func aNestedCallDoesNotWaitForEverForAnotherProcess() async throws {
    let (outer, inner) = (
      try await Fixture(),
      try await Fixture(configuration: .with { $0.leaseTimeout = .milliseconds(200) })
    )
    let other = try await inner.second()
    let (begun, mayEnd) = (Signal(), Signal())
    let long = Task {
      try await other.write { _ in
        begun.fire()
        mayEnd.block()
      }
    }
    await begun.wait()
    let error = await failure {
      try await outer.vault.write { _ in try inner.vault.write { _ in } }
    }
    #expect(error?.code == .busy)
    mayEnd.fire()
    try await long.value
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
