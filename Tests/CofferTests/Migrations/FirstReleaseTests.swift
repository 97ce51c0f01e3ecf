import Foundation
import TestSupport
import Testing

/// Vaults in which release 1.0 misread migrations and records. Its own binary made them, by `make.sh`.
@Suite struct FirstReleaseTests {
  let directory: ScratchDirectory
  let notices = Recorder<Notice>()
  var migrations: Migrations { Migrations(directory: directory["old/Schemas"]) }

  init() throws { directory = try ScratchDirectory() }

  func open(_ name: String) async throws -> Vault {
    try copyItem(projectRoot + "/Tests/Fixtures/migrated-by-1.0/" + name, to: directory["old"])
    return try await Vault.open(
      at: directory["old/vault"], unlockingWith: Passphrase("fixture walrus tundra 58 kettle"),
      configuration: .with {
        $0.credentialsDirectory = directory["old"]
        $0.allowsTestKDFCost = true
        $0.onNotice = notices.add
      })
  }

  func write(_ sql: String, to name: String) throws {
    try directory.write(sql.utf8, to: "old/Schemas/" + name)
  }

  func expectPassedOver(_ files: String...) {
    let said = notices.values.filter { $0.kind == .migrationPassedOver }.map(\.description)
    #expect(said.count == files.count)
    for file in files { #expect(said.contains { $0.contains(file) }, "\(file)") }
  }

  @Test func whatItAppliedIsNoObstacleAndWhatItPassedOverIsNamed() async throws {
    let vault = try await open("mixed")
    #expect(
      try await vault.status(of: migrations).map(\.state) == Array(repeating: .applied, count: 7))
    try write(
      "INSERT INTO notes VALUES ('new');\n-- Down\nDELETE FROM notes WHERE body = 'new';",
      to: "9_new.sql")
    #expect(try await vault.migrate(migrations).map(\.name) == ["new"])
    expectPassedOver("seeds/demo.sql", "archive/1_notes.sql", "4_script.py")
    #expect(try await vault.lines("SELECT * FROM notes") == ["kept", "${HOME}", "new"])
    #expect(try migrations.swiftSource().contains("seeds/demo.sql"))

    #expect(try await vault.rollBack(migrations, to: "6").map(\.version) == ["9", "8", "7"])
    #expect(try await vault.lines("SELECT * FROM notes") == ["kept"])
    // Once undone, a file is judged as a new one.
    #expect(
      await failure { try await vault.migrate(migrations) }?.message.contains("7_envsub.sql:3")
        == true)
    await vault.close()
  }

  @Test func aRollbackUndoesWhatItDidAndRunsNoDownPartTwice() async throws {
    let vault = try await open("mixed")
    try await vault.rollBack(migrations, to: "2")
    #expect(
      try await vault.lines("SELECT name FROM sqlite_schema ORDER BY 1") == ["notes", "people"])
    #expect(
      await failure { try await vault.rollBack(migrations) }?.message.contains("2_ran_down.sql:3")
        == true)

    try write("-- migrate:down\n-- Nothing is left to undo.", to: "2_ran_down.sql")
    try await vault.repair(migrations)
    #expect(try await vault.rollBack(migrations).map(\.version) == ["2"])
    #expect(try await vault.lines("SELECT * FROM notes") == ["kept"])
    await vault.close()
  }

  @Test func flywaysSubfoldersJoinFromWhereItStopped() async throws {
    let vault = try await open("flyway")
    #expect(try await vault.migrate(migrations).map(\.version) == ["4"])
    expectPassedOver("one/V2__skipped.sql", "archive/V1__log.sql")
    #expect(try await vault.lines("SELECT * FROM log") == ["${owner}", "V3", "R10", "R1", "V4"])
    #expect(
      try await vault.status(of: migrations).filter { $0.state != .applied }.map(\.version) == ["2"]
    )

    try await vault.rollBack(migrations, to: "1")
    try await vault.migrate(migrations)
    #expect(
      try await vault.lines("SELECT * FROM log").dropFirst(3) == ["V2", "V3", "V4", "R1", "R10"])
    await vault.close()
  }

  @Test(arguments: [false, true])
  func whatItPassedOverCanBeAppliedOrRecorded(isRecorded: Bool) async throws {
    let vault = try await open("flyway")
    if isRecorded { try await vault.baseline(migrations, at: "2") }
    try await vault.migrate(migrations, allowingOutOfOrder: !isRecorded)
    expectPassedOver("archive/V1__log.sql")
    #expect(try await vault.lines("SELECT * FROM log").contains("V2") != isRecorded)
    await vault.close()
  }

  @Test func itsRecordsAreReadAndOneWithASubjectMovesWhenItIsPutAgain() async throws {
    let vault = try await open("mixed")
    let deep = try #require(await vault.records.get(id: "a", in: "deep"))
    #expect(try JSONText(parsing: Array(deep.json.utf8), isStored: true).text.count == 2 * 201)
    #expect(try await vault.records.get(id: "a", in: "surveys")?.classification == .consumerGrade)
    try await vault.records.put(json: #"{"q1": "weekly"}"#, in: "surveys", id: "a")
    #expect(try await vault.records.list("surveys").records.map(\.classification) == [.sensitive])
    #expect(
      try await vault.erase(Subject(table: "people", key: 1)).deletedRecords == ["surveys": 1])
    await vault.close()
  }
}
