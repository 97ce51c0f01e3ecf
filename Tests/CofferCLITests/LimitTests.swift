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

  /// `fill N` gives that many letters, and `ones N` that many items of an array. A debug build is slow at those.
  static let edges = [
    "(printf '\"'; fill $(((64 << 20) - 2)); printf '\"') | coffer record put notes a && coffer record list notes --json >/dev/null",
    "(printf '['; ones \(isTorture ? (32 << 20) - 2 : 1 << 18); printf '1]') | coffer record put notes a",
    "(printf '{\"a\":['; ones \(isTorture ? (32 << 20) - 8 : 1 << 18); printf '1]}') | coffer import - --collection notes",
    "(echo name,value; printf 'a,'; fill $(((64 << 20) - 3))) | coffer import - --table settings",
    "(printf \"INSERT INTO settings VALUES ('a', '\"; fill $(((64 << 20) - 40)); printf \"')\") | coffer sql",
    "(echo event; fill $(((16 << 20) - 64))) | coffer import - --table counter_log --locked && coffer sql 'SELECT max(length(event)) FROM counter_log' | grep $(((16 << 20) - 64))",
    "fill $((1 << 20)) | coffer keychain add --service s --account a --accessible when-unlocked",
    "(yes '[' | head -n 200; yes ']' | head -n 200) | coffer record put notes a",
  ]

  @Test(.serialized, arguments: isTorture ? edges : [edges[1], edges[2]] + edges.suffix(2))
  func whatIsAtItsLimitFitsInAGibibyte(command: String) async throws {
    let outcome = try await Workspace.pharmacy().bash(
      """
      coffer() { prlimit --data=\(1 << 30) \(Subprocess.product("coffer")) "$@"; }
      fill() { head -c $1 /dev/zero | tr '\\0' x; }; ones() { yes 1, | head -n $1 | tr -d '\\n'; }
      \(command)
      """)
    #expect(outcome.status == 0, "\(outcome.errors.prefix(300))")
  }
}
