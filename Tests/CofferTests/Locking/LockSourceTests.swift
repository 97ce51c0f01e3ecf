import Foundation
import TestSupport
import Testing

@testable import Coffer

@Suite struct LockSourceTests {
  @Test func signalsLockAndAskForThePassphrase() async throws {
    let fixture = try await Fixture()
    await fixture.vault.close()
    let child = try Subprocess([Subprocess.product("TestChild"), "signals", fixture.directory.path])
    #expect(await child.readLine() == "open")
    kill(child.pid, SIGUSR1)
    #expect(await [child.readLine(), child.readLine()] == ["closing", "closed"])
    kill(child.pid, SIGUSR2)
    #expect(await child.readLine() == "open")
    #expect(
      failureNow { try fixture.vault.follow(SignalLockSource(lock: SIGKILL)) }?.code == .misuse)
  }

  @Test func idlenessLocksAgainAfterEachUnlock() async throws {
    let (fixture, locks) = (try await Fixture(), Recorder<Int>())
    fixture.vault.onDidClose(.complete) { locks.add(1) }
    try fixture.vault.follow(IdleLockSource(after: .milliseconds(20)))
    for count in 1...2 {
      try await eventually { locks.values.count == count }
      try await fixture.vault.unlock(fixture.passphrase)
    }
  }

  @Test func activityStartsTheIdleTimeAfresh() async throws {
    let (fixture, idle) = (try await Fixture(), IdleLockSource(after: .milliseconds(20)))
    let lifecycle = fixture.vault.lifecycle
    let before = lifecycle.lockRequests
    try fixture.vault.follow(idle)
    try await eventually { lifecycle.lockRequests == before + 1 }
    idle.noteActivity()
    try await eventually { lifecycle.lockRequests == before + 2 }
  }
}

@Suite struct PostureTests {
  @Test func readsTracerPreloadsAndSwapFromTheKernel() throws {
    let root = try ScratchDirectory()
    func found() -> [Posture.Concern] {
      MachineProbe(root: root.path).concerns(passphraseFile: nil)
    }
    try root.write("Name:\tx\nTracerPid:\t0\n".utf8, to: "proc/self/status")
    try root.write(
      "Max core file size        0                    unlimited            bytes\n".utf8,
      to: "proc/self/limits")
    try root.write(
      "Filename Type\n/dev/zram0 partition\n/dev/dm-1 partition\n".utf8, to: "proc/swaps")
    try root.write([], to: "sys/class/block/dm-1/slaves/dm-0")
    try root.write("CRYPT-LUKS2-abc\n".utf8, to: "sys/class/block/dm-0/dm/uuid")
    let baseline = found().map(\.check)
    #expect(
      Set(baseline).isSubset(of: [.preloadedLibraries, .storedPassphrase]),
      "only the environment is not under the root")

    try root.write("TracerPid:\t77\n".utf8, to: "proc/self/status")
    try root.write("/lib/spy.so\n".utf8, to: "etc/ld.so.preload")
    try root.write(
      "|/usr/lib/systemd/systemd-coredump %P\n".utf8, to: "proc/sys/kernel/core_pattern")
    try root.write([], to: "sys/class/block/dm-1/slaves/sda2")
    #expect(
      found().prefix(4).map(\.check) == [
        .tracer, .preloadedLibraries, .coreDumps, .unencryptedSwap,
      ])
  }

  @Test func unlockCanBeRefusedAndNothingIsDestroyed() async throws {
    let fixture = try await Fixture.pharmacy(
      configuration: .with { $0.refusesUnlockOn = [.loosePermissions] })
    #expect(fixture.vault.posture().map(\.check).contains(.testCost))
    await fixture.vault.lock()
    chmod(fixture.directory["device-key"], 0o644)
    let error = await failure(fixture.device.unlock)
    #expect(
      error?.code == .refused && error?.hint?.contains("chmod") == true
        && fixture.vault.lockState == .locked)
    chmod(fixture.directory["device-key"], 0o600)
    try await fixture.device.unlock()
    #expect(try await fixture.vault.lines("SELECT count(*) FROM cards") == ["1"])
  }
}
