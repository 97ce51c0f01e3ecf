import Foundation
import TestSupport
import Testing

@Suite(.serialized) struct ExitTests {
  @Test(arguments: [
    "exitWhileWriting", "exitWhileReading", "exitWhileComputing", "exitWhileRotating",
    "exitWhileLocking",
    "returnWhileWriting", "exitInsideAWrite", "exitHandlerWrites",
  ])
  func aProcessMayEndWithItsVaultOpen(scenario: String) async throws {
    for _ in 0..<(isTorture ? 50 : 2) {
      let rig = try await CrashRig()
      let outcome = try await rig.prepare(scenario)
      #expect(
        outcome.status == 0 && outcome.errors.isEmpty && !outcome.lines.isEmpty, "\(outcome.errors)"
      )
      try await CrashRig.expectWhole(rig.template.directory.path, outcome.lines)
      #expect(try await rig.template.vault.verify(with: rig.template.passphrase).problems == [])
    }
  }
}
