import TestSupport
import Testing

/// Each input is endless or far over its limit, and the process may take 768 MiB.
@Suite struct LimitTests {
  static let endless = "tr '\\0' x </dev/zero"

  @Test(arguments: [
    ("coffer sql 'SELECT zeroblob(2000000000)'", "1,000,000,000 bytes"),
    ("coffer sql 'SELECT length(randomblob(900000000))'", "Out of memory"),
    ("coffer sql </dev/zero", "64 MiB"), ("\(endless) | coffer shell", "64 MiB"),
    (
      "(yes 'SELECT (' | head -n 5000; echo 1; yes ')' | head -n 5000) | coffer sql",
      "overflow|too large|Recursion"
    ),
    ("(echo name,value; \(endless)) | coffer import - --table settings", "64 MiB"),
    ("(printf '{\"name\":\"'; \(endless)) | coffer import - --table settings", "64 MiB"),
    ("yes '{\"name\":' | head -n 100000 | coffer import - --table settings", "200 levels"),
    ("coffer record put notes a </dev/zero", "64 MiB"),
    ("coffer keychain add --service s --account a --accessible when-unlocked </dev/zero", "1 MiB"),
    (
      "cp -r $COFFER_SCHEMAS $DIR/m; truncate -s 8G $DIR/m/9_big.sql; coffer migrate --schemas $DIR/m",
      "64 MiB"
    ),
    ("coffer sql 'SELECT 1' --passphrase-file /dev/zero", "4,?096"),
  ])
  func whatIsTooLargeIsRefusedUnderAMemoryCap(command: String, message: String) async throws {
    var workspace = try await Workspace.pharmacy()
    workspace.environment["DIR"] = workspace.directory.path
    let script =
      "coffer() { prlimit --data=\(768 << 20) \(Subprocess.product("coffer")) \"$@\"; }; \(command)"
    let outcome = try await Subprocess.run(
      ["bash", "-c", script], environment: workspace.environment)
    #expect(
      try outcome.status == 1 && outcome.errors.contains(Regex(message)),
      "\(outcome.status) \(outcome.errors.prefix(300))")
  }
}
