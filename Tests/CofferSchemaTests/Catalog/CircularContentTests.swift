import Foundation
import TestSupport
import Testing

@Suite struct CircularContentTests {
  static func circle(_ module: String, in file: String = "main") -> String {
    """
    @low CREATE VIRTUAL TABLE \(file).ping USING \(module)(word, content=pong);
    @low CREATE VIRTUAL TABLE \(file).pong USING \(module)(word, content=ping);
    """
  }

  @Test(arguments: ["fts5", "fts4"], ["main", "other"])
  func closeLetsGoOfEveryFile(module: String, file: String) throws {
    let directory = try TemporaryDirectory()
    let key = "\"x'\(String(repeating: "5a", count: 32))'\""
    let connection = try Connection(path: directory.path + "/first.db", access: .create)
    try connection.runScript(
      """
      PRAGMA key = \(key);
      ATTACH '\(directory.path + "/second.db")' AS other KEY \(key);
      PRAGMA journal_mode = WAL;
      CREATE TABLE kept (a);
      \(classed(Self.circle(module, in: file)))
      BEGIN;
      INSERT INTO kept VALUES (1);
      """)
    for table in ["ping", "pong"] {
      #expect(failureNow { try connection.run("SELECT * FROM \(table)") }?.code == .sql)
    }
    func openFiles() throws -> [String] {
      try FileSystem.list("/proc/self/fd")
        .compactMap {
          try? FileManager.default.destinationOfSymbolicLink(atPath: "/proc/self/fd/\($0)")
        }
        .filter { $0.hasPrefix(directory.path) }
    }
    #expect(try !openFiles().isEmpty)
    connection.close()
    #expect(try openFiles() == [])

    let again = try Connection(path: directory.path + "/first.db", access: .readWrite)
    try again.run("PRAGMA key = \(key)")
    #expect(try again.value(Int.self, "SELECT count(*) FROM kept") == 0)
  }

  @Test(arguments: [
    circle("fts5"), circle("fts4"), "@low CREATE VIRTUAL TABLE ping USING fts5(word, content=ping)",
  ])
  func migrationRefusesACircle(schema: String) async {
    let error = await failure { try await Fixture(schema: classed(schema)) }
    #expect(error?.code == .sql && error?.message.contains("leads back to ping") == true)
  }
}
