import Foundation
import TestSupport
import Testing

@testable import Coffer

@Suite struct AutomaticPurgeTests {
  let notices = Recorder<Notice>()

  /// With one file or record that expires, and nothing else that does.
  func fixture(withFile: Bool = true) async throws -> Fixture {
    let fixture = try await Fixture(configuration: .with { $0.onNotice = notices.add })
    if withFile {
      try await fixture.vault.files.put(
        Data("x"), as: "f", options: FileOptions(.sensitive, retention: .days(10)))
    } else {
      try await fixture.vault.records.put(
        ["name": "Test Patient"], in: "c", id: "r",
        options: RecordOptions(classification: .sensitive, retention: .days(10)))
    }
    return fixture
  }

  /// What the timer does.
  func tick(_ fixture: Fixture) async {
    await fixture.vault.maintenance.purger.purgeIfClockIsSound()
  }

  func deletedOnDemand(_ fixture: Fixture) async throws -> Int {
    try await fixture.vault.purge().reduce(0) { $0 + $1.deleted }
  }

  @Test(arguments: [LockState.locked, .beforeFirstUnlock], [true, false])
  func aJumpWhileClosedPausesThePurgeAtTheUnlock(state: LockState, withFile: Bool) async throws {
    let fixture = try await fixture(withFile: withFile)
    try await fixture.enter(state)
    fixture.clock.advance(days: 400)
    await tick(fixture)
    try await fixture.vault.unlock()
    #expect(notices.values.map(\.kind) == [.purgeTrouble])
    #expect(try await deletedOnDemand(fixture) == 1)
  }

  @Test func aJumpThatNothingCanSufferFromIsBelievedInSilence() async throws {
    let fixture = try await Fixture(configuration: .with { $0.onNotice = notices.add })
    await fixture.vault.lock()
    fixture.clock.advance(days: 400)
    await tick(fixture)
    try await fixture.vault.unlock()
    try await fixture.vault.files.put(
      Data("x"), as: "f", options: FileOptions(.sensitive, retention: .days(10)))
    fixture.clock.advance(days: 11)
    await tick(fixture)
    #expect(try await fixture.vault.files.get("f") == nil && notices.values.isEmpty)
  }

  @Test(arguments: [true, false])
  func withoutTheRecordOfTheClockNothingIsPurged(isRestarted: Bool) async throws {
    let fixture = try await fixture()
    try FileSystem.remove(fixture.file("audit.db"))
    fixture.clock.advance(days: 400)
    if isRestarted {
      try await fixture.restart()
      try await fixture.vault.unlock()
    } else {
      await tick(fixture)
    }
    #expect(notices.values.contains { $0.kind == .purgeTrouble })
    #expect(try await deletedOnDemand(fixture) == 1)
  }

  @Test func aPurgeThatCannotEmptyItsLogSaysSo() async throws {
    let fixture = try await fixture()
    fixture.clock.advance(days: 11)
    // It cannot be removed, and so no log can be emptied.
    try FileSystem.makeDirectory(fixture.file("scratch-0"))
    await tick(fixture)
    #expect(notices.values.map(\.kind) == [.storageTrouble])
    #expect(notices.values.allSatisfy { $0.description.contains("stays in a log") })
  }
}
