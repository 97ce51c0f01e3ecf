import Foundation
import TestSupport
import Testing

/// Each verb is kept from ending until the service has written.
@Suite struct BesideAServiceTests {
  let fixture: Fixture
  let workspace: Workspace

  init() async throws {
    fixture = try await Fixture.quiet(ThreeClasses.schema)
    workspace = try Workspace().with([
      "COFFER_VAULT": fixture.vault.path, "COFFER_DEVICE_KEY": fixture.directory["device-key"],
    ])
    try await fixture.vault.execute(
      series(3_000) + "INSERT INTO middle SELECT i, printf('%.300c', 'x') FROM s")
  }

  private func waitForPin() async throws {
    let directory = try VaultDirectory(existing: fixture.vault.path)
    try await eventually { Pin.holder(in: directory) == .reads }
  }

  @Test(arguments: ["sql", "shell"])
  func anEndlessQueryHoldsUpNoWrite(verb: String) async throws {
    let query = try workspace.start(verb == "sql" ? [verb, endlessQuery.text] : [verb])
    query.send(endlessQuery.text + ";")
    try await waitForPin()
    try await fixture.vault.write(ThreeClasses.addToAll)
    kill(query.pid, SIGKILL)
    #expect(await query.finish().status == 137)
    try await fixture.vault.backUp(to: fixture.directory["backup"])
  }

  @Test func anExportToAPipeThatNobodyReadsShowsOneMoment() async throws {
    let export = try workspace.start([
      "export", "-", "--plaintext", "--format", "csv", "--table", "middle",
    ])
    #expect(await export.readLine().hasPrefix("n,padding"))
    try await fixture.vault.execute(
      "DELETE FROM middle; " + series(3_000) + "INSERT INTO middle SELECT -i, zeroblob(3000) FROM s"
    )
    let outcome = await export.finish()
    #expect(
      outcome.status == 0 && outcome.output.utf8.count { $0 == 10 } == 3_000
        && !outcome.output.contains("-"))
    #expect(try await fixture.vault.auditLog(limit: 100).contains { $0.event == .export })
  }

  @Test(arguments: [
    ["--table", "middle"], ["--table", "fresh", "--class", "sensitive"], ["--collection", "notes"],
  ])
  func anImportTakesInAPipeFirstAndKeepsItEncrypted(target: [String]) async throws {
    let importer = try workspace.start(["import", "-", "--format", "csv", "--json"] + target)
    // More than a pipe holds, so that it has begun to read when this returns.
    await WorkerPool().perform {
      importer.send(
        "padding\n"
          + Array(repeating: "qzx" + String(repeating: "y", count: 500), count: 600).joined(
            separator: "\n"))
    }
    try await fixture.vault.write(ThreeClasses.addToAll)
    let spools = try FileSystem.list("/proc/\(importer.pid)/fd").map {
      "/proc/\(importer.pid)/fd/\($0)"
    }.filter {
      (try? FileManager.default.destinationOfSymbolicLink(atPath: $0))?.contains("scratch-") == true
    }
    #expect(
      try spools.map(contents).hasOnly { $0.count > 100_000 && !$0.holds(Array("qzxyyyyy".utf8)) })
    let outcome = await importer.finish(input: Array("last\n".utf8))
    #expect(outcome.status == 0 && outcome.output.contains(":601"), "\(outcome.errors)")
  }
}
