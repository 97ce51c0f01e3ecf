import TestSupport
import Testing

@Suite struct ClosedPipeTests {
  @Test(arguments: [
    ("coffer sql 'SELECT * FROM patients'", 0, ""), ("coffer audit", 0, ""), ("coffer help", 0, ""),
    ("coffer export - --table medicines --format csv --plaintext", 0, ""),
    ("coffer doctor --check", 5, ""),
    ("echo 'SELECT 1; DELETE FROM patients;' | coffer shell", 1, ""),
    ("coffer rollback --yes >/dev/null; coffer status --check", 8, "is pending"),
    ("rm $COFFER_VAULT/sensitive.complete.db; coffer verify", 6, "The vault has"),
    ("coffer recovery-key", 1, "could not be printed"), ("coffer backup -", 1, "Broken pipe"),
  ])
  func itIsQuietAndHidesNoFailure(command: String, status: Int32, message: String) async throws {
    let outcome = try await Workspace.pharmacy().bash("exec > >(:); wait $!; \(command)")
    #expect(outcome.status == status)
    #expect(
      message.isEmpty ? outcome.errors.isEmpty : outcome.errors.contains(message),
      "\(outcome.errors)")
  }
}
