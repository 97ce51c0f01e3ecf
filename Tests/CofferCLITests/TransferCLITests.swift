import Foundation
import TestSupport
import Testing

@Suite struct TransferCLITests {
  @Test func aBackupOfALiveServiceGoesThroughAPipe() async throws {
    let coffer = try await Workspace.pharmacy().with(["COFFER_WAIT": "600"])
    var kiosk = try await KioskTests.Kiosk(in: coffer)
    try await kiosk.expect("logged", times: 3)
    let (acknowledged, restored) = (kiosk.logged, coffer.directory["restored"])
    let pipeline = #"set -o pipefail; "$0" backup - | "$0" restore - --vault "$1""#
    #expect(
      try await Subprocess.run(
        ["bash", "-c", pipeline, Subprocess.product("coffer"), restored],
        environment: coffer.environment
      ).status == 0)
    try await coffer.ok("rotate")
    try await coffer.ok("verify")
    try await kiosk.expect("logged")
    let outcome = await kiosk.stop()
    #expect(outcome.errors.isEmpty && !kiosk.lines.contains { $0.hasPrefix("error") })
    #expect(try await KioskTests().events(in: coffer) == kiosk.logged)
    let elsewhere = coffer.with([
      "COFFER_VAULT": restored, "COFFER_DEVICE_KEY": coffer.directory["other-key"],
    ])
    #expect(try await KioskTests().events(in: elsewhere).starts(with: acknowledged))
  }

  @Test func exitCodes() async throws {
    let coffer = try await Workspace.pharmacy()
    let (csv, backup) = (coffer.directory["p.csv"], coffer.directory["b"])
    #expect(try await coffer.run("export", csv, "--table", "patients").status == 5)
    #expect(
      try await coffer.run(
        "export", csv, "--target-passphrase-file", coffer.directory["passphrase"]
      ).status == 2)
    #expect(
      try await coffer.ok("export", "-", "--table", "patients", "--plaintext")
        == "id,name,born,phone\n1,Test Patient,,\n")
    try await coffer.ok("backup", backup)
    #expect(try await coffer.run("backup", backup).status == 1)
    try await coffer.ok("backup", backup, "--force")
    #expect(try await coffer.run("restore", backup).status == 1)
    try flipByte(at: 30_000, in: backup)
    #expect(try await coffer.run("restore", backup, "--vault", coffer.directory["new"]).status == 6)
    try flipByte(at: 5_000, in: coffer.directory["vault/sensitive.complete.db"])
    let verified = try await coffer.run("verify")
    #expect(
      verified.status == 6 && verified.output.contains("sensitive.complete.db")
        && verified.output.contains("page 2"))
    try await coffer.ok(
      "export", coffer.directory["rescued.db"], "--table", "medicines", "--table", "settings")
  }
}
