import Foundation
import TestSupport
import Testing

@Suite struct LoadTests {
  @Test func manyTasksManyLocksAndAnIntruderThatIsKilled() async throws {
    let fixture = try await Fixture(
      schema: ThreeClasses.schema,
      seed: [.sql("INSERT INTO low (n) VALUES (0); INSERT INTO high (n) VALUES (0)")])
    await fixture.vault.close()
    let arguments = { (scenario: String) in
      [
        Subprocess.product("TestChild"), scenario, fixture.directory.path,
        isTorture ? "1000" : "30",
      ]
    }
    let (service, done) = (
      try Subprocess(arguments("load"), environment: sanitizerOptions), Signal()
    )
    try #require(await service.readLine() == "ready")
    let intruding = Task {
      var (generator, kills, writes) = (SeededGenerator(1), 0, 0)
      while !done.isFired {
        let intruder = try Subprocess(arguments("intruder"), environment: sanitizerOptions)
        let first = await intruder.readLine()
        try await Task.sleep(nanoseconds: UInt64(generator.below(100_000_000)))
        kill(intruder.pid, SIGKILL)
        let outcome = await intruder.finish()
        try #require(first == "wrote" && outcome.status == 137, "\(outcome.errors)")
        (kills, writes) = (kills + 1, writes + 1 + outcome.lines.count)
      }
      return (kills, writes)
    }
    let outcome = await service.finish()
    done.fire()
    let (kills, intruded) = try await intruding.value
    try #require(
      outcome.status == 0 && outcome.lines.count == 1,
      "\(outcome.lines.prefix(5)) \(outcome.errors.prefix(3_000))")
    let figures = outcome.lines[0].split(separator: " ").compactMap { Int($0) }
    if isTorture { print("torture: load with \(kills) kills: \(outcome.lines[0])") }

    let sums = try await CrashRig.withVault(in: fixture.directory.path) {
      try await $0.lines("SELECT n FROM low UNION ALL SELECT n FROM high")
    }.compactMap { Int($0) }
    #expect(
      sums[0] == sums[1] && (0...kills).contains(sums[0] - figures[0] - intruded) && figures[1] > 0)
    // The most descriptors, threads and memory in the second half, against the first. A full pool
    // has some 150 descriptors, and every sample of a half may miss that, since a hand-over empties it.
    #expect(figures[5] <= max(figures[2], 155) + 20, "\(figures)")
    #expect(figures[6] <= max(figures[3], 60) + 20, "\(figures)")
    #expect(figures[7] <= figures[4] + 30_000 || !sanitizerOptions.isEmpty)
  }

  @Test func twoHundredVaultsAtOnce() async throws {
    let rig = try await CrashRig()
    let outcome = try await Subprocess.run(
      [Subprocess.product("TestChild"), "manyVaults", rig.template.directory.path, "200"],
      environment: sanitizerOptions)
    #expect(
      outcome.status == 0 && outcome.lines.count == 1 && outcome.output.hasPrefix("done"),
      "\(outcome.output) \(outcome.errors)")
    if isTorture {
      print("torture: descriptors, threads and KiB for each vault: \(outcome.output)")
    }
  }

  var sanitizerOptions: [String: String] {
    ProcessInfo.processInfo.environment.filter { $0.key.hasSuffix("SAN_OPTIONS") }
  }
}
