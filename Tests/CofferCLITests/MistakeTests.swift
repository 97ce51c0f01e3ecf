import TestSupport
import Testing

/// Each mistake is refused, and the error says what to do next.
@Suite struct MistakeTests {
  @Test(arguments: [
    ("record lst c", 2, "Did you mean list?"), ("records list c", 2, "Did you mean record?"),
    ("sql select 1", 2, "Put quotes"), ("sql 'SELECT * FROM patient'", 1, "Did you mean patients?"),
    ("sql 'SELECT * FROM patients' --locked", 4, "without --locked"),
    ("export out.sql --plaintext", 1, "sqlite, csv"),
    ("export nowhere/out.db --plaintext", 1, "Make it first"),
    ("classify vault/audit.db", 1, "SQLCipher"), ("keychain delete --service s", 2, "--yes"),
    ("import - --table patients <<< name,colour", 1, "--drop-column patients.colour"),
    ("file put f <<< text && coffer file put f < /dev/null", 1, "--force"),
  ])
  func theErrorNamesTheRemedy(command: String, status: Int32, remedy: String) async throws {
    let outcome = try await Workspace.pharmacy().bash("coffer " + command)
    #expect(outcome.status == status && outcome.errors.contains(remedy), "\(outcome.errors)")
  }

  @Test(arguments: [
    ("record --help", "record list"), ("version", "coffer 1."),
    ("import - --table patients --format jsonl <<< '{\"name\": \"x\"}'", "1 row"),
    ("shell --json <<< .tables", #"{"table":"cards","class":"highly-sensitive""#),
  ])
  func whatIsPlainlyMeantIsDone(command: String, shown: String) async throws {
    let outcome = try await Workspace.pharmacy().bash("coffer " + command)
    #expect(outcome.status == 0 && outcome.output.contains(shown), "\(outcome.errors)")
  }
}
