import Glibc
import TestSupport
import Testing

@Suite struct LockOrderTests {
  @Test func locksAreTakenOnlyDownwards() throws {
    let (one, other) = (try Directory("/"), try Directory("/"))
    let ranks: [LockRank] = [.keybag, .transaction, .recovery, .commit, .auditLog]
    for (first, held) in ranks.enumerated() {
      for (second, wanted) in ranks.enumerated() {
        #expect(LockPlace(wanted, of: one).mayFollow(LockPlace(held, of: one)) == (first < second))
        #expect(LockPlace(wanted, of: other).mayFollow(LockPlace(held, of: one)))
      }
      #expect(LockPlace(.leaf).mayFollow(LockPlace(held, of: one)))
      #expect(!LockPlace(held, of: one).mayFollow(LockPlace(.leaf)))
    }
    #expect(!LockPlace(.leaf).mayFollow(LockPlace(.leaf)))
    #expect(LockPlace(.secretHeap).mayFollow(LockPlace(.leaf)))
  }

  @Test func anSQLFunctionMayReadAnotherVault() async throws {
    let other = try await Fixture.pharmacy()
    let count = SQLFunction("patients_elsewhere", argumentCount: 0) { [vault = other.vault] _ in
      try vault.read { try $0.fetchOne(Int64.self, "SELECT count(*) FROM patients") }
    }
    let fixture = try await Fixture(schema: "", configuration: .with { $0.functions = [count] })
    #expect(try await fixture.vault.lines("SELECT patients_elsewhere()") == ["1"])
    await other.vault.close()
  }

  #if DEBUG
    @Test func aDebugBuildStopsAtALockThatIsOutOfOrder() async throws {
      let result = await #expect(processExitsWith: .failure, observing: [\.standardErrorContent]) {
        // No backtrace, which takes minutes.
        for number in [SIGILL, SIGTRAP] { signal(number, SIG_DFL) }
        let commit = OrderedMutex(.commit)
        let transaction = OrderedMutex(.transaction)
        commit.withLock {
          transaction.ifFree {}
          transaction.withLock {}
        }
      }
      let message = String(decoding: result?.standardErrorContent ?? [], as: UTF8.self)
      #expect(message.contains("a transaction lock is taken while a commit lock is held"))
    }
  #endif
}
