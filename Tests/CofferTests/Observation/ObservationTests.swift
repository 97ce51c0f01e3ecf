import TestSupport
import Testing

@Suite struct ObservationTests {
  let fixture: Fixture
  var vault: Vault { fixture.vault }

  init() async throws { fixture = try await Fixture.pharmacy() }

  /// Each call gives the next report in words.
  func observe(_ sql: SQL) -> () async throws -> String {
    let iterator = vault.observe { try $0.fetchAll(sql).map(\.line).joined(separator: ",") }
      .makeAsyncIterator()
    return {
      switch try await iterator.next() {
      case .value(let text): text
      case .unavailable(let error): "locked \(error.table ?? "")"
      case nil: "ended"
      }
    }
  }

  @Test func followsCommitsLocksAndTheClose() async throws {
    let next = observe("SELECT patient FROM medication")
    #expect(try await next() == "Test Patient")
    try await vault.execute("UPDATE patients SET name = 'Renamed'")
    #expect(try await next() == "Renamed")
    await vault.lock()
    #expect(try await next() == "locked prescriptions")
    try await vault.unlock()
    #expect(try await next() == "Renamed")
    await vault.close()
    #expect(try await next() == "ended")
  }

  @Test func unrelatedCommitDoesNotRunTheQueryAgain() async throws {
    let runs = Recorder<String>()
    let observer = Task { [vault] in
      for try await _ in vault.observe({
        runs.add(try $0.fetchOne(String.self, "SELECT value FROM settings") ?? "")
      }) {}
    }
    try await eventually { runs.values == ["en"] }
    for _ in 0..<5 { try await vault.execute("UPDATE medicines SET price_cents = price_cents + 1") }
    await vault.lock()
    try await vault.execute("UPDATE settings SET value = 'de'")
    try await eventually { runs.values.last == "de" }
    observer.cancel()
    try await observer.value
    #expect(runs.values == ["en", "de"])
  }

  @Test(arguments: [
    "SELECT count(*) FROM cards", "SELECT count(*) FROM cards NATURAL JOIN (SELECT 1 AS id)",
  ])
  func cascadesFromAnotherCompartmentCount(sql: String) async throws {
    let next = observe(SQL(raw: sql))
    #expect(try await next() == "1")
    try await vault.execute("DELETE FROM patients")
    #expect(try await next() == "0")
  }
}
