import Foundation
import TestSupport
import Testing

/// Flips a byte in each page of each file.
@Suite struct TamperTests {
  static let tables = [
    "consumer-grade.none.db": "open", "consumer-grade.until-first-unlock.db": "low",
    "highly-sensitive.complete.db": "high",
  ]

  @Test(arguments: tables.keys.sorted() + ["audit.db", "keybag"])
  func eachReadIsRightOrDamagedAndVerifyFindsIt(file: String) async throws {
    let fixture = try await Fixture(
      schema: classed(
        "-- coffer:class consumer-grade\n-- coffer:protection none\nCREATE TABLE open (v); @low CREATE TABLE low (v); @high CREATE TABLE high (v)"
      ),
      seed: Self.tables.values.map {
        .sql(
          "INSERT INTO \($0) VALUES (randomblob(9000)), ('short'), (randomblob(9000)); DELETE FROM \($0) WHERE rowid = 1"
        )
      },
      configuration: .with { _ in })
    var right: [String: [String]] = [:]
    for table in Self.tables.values {
      right[table] = try await fixture.vault.lines("SELECT * FROM \(table)")
    }
    await fixture.vault.close()
    try copyItem(fixture.vault.path, to: fixture.directory["whole"])
    let (size, unit) = (try contents(fixture.file(file)).count, file == "keybag" ? 61 : 4_096)
    var generator = SeededGenerator(size)
    let pages = (0..<size / unit).filter { isTorture || $0 % 4 == 0 || $0 == size / unit - 1 }
    if isTorture { print("torture: \(pages.count) flips in \(file)") }

    for page in pages {
      try copyItem(fixture.directory["whole"], to: fixture.vault.path)
      try flipByte(at: page * unit + generator.below(unit), in: fixture.file(file))
      #expect(try await !fixture.vault.verify(with: fixture.passphrase).isSound, "page \(page + 1)")
      try await fixture.restart()
      try await fixture.vault.unlock()
      for (home, table) in Self.tables {
        do {
          let rows = try await fixture.vault.lines("SELECT * FROM \(table)")
          #expect(rows == right[table], "page \(page + 1)")
        } catch let error as CofferError {
          #expect(error.code == .damaged && home == file, "\(table), page \(page + 1): \(error)")
        }
      }
      await fixture.vault.close()
    }
  }

  @Test(arguments: ["delete", "empty", "cut", "swap"])
  func withTheMainFileGoneTheOthersWorkAndNothingLooksMissing(harm: String) async throws {
    let fixture = try await Fixture.pharmacy()
    try await fixture.vault.files.put(Data("scan"), as: "f", options: FileOptions(.sensitive))
    await fixture.vault.close()
    let main = fixture.file("consumer-grade.none.db")
    switch harm {
    case "delete": try FileSystem.remove(main)
    case "swap": try copyItem(fixture.file("sensitive.complete.db"), to: main)
    default: try overwrite(main, with: Array(contents(main).prefix(harm == "cut" ? 8_192 : 0)))
    }
    try await fixture.restart()
    let vault = fixture.vault
    try await vault.unlock()
    try await vault.execute("INSERT INTO patients (name) VALUES ('Still Works')")
    #expect(
      try await vault.export(
        to: fixture.directory["out.db"],
        options: ExportOptions(tables: ["patients", "cards"], allowsPlaintext: true)) == [
          "patients": 2, "cards": 1,
        ])
    #expect(try await vault.files.get("f")?.text == "scan")
    #expect(await failure { try await vault.lines("SELECT * FROM settings") }?.code == .damaged)
    #expect(
      await failure { try await vault.keychain.get(service: "s", account: "a") }?.code == .damaged)
    await vault.lock()
    #expect(
      await failure { try await vault.append(["event": "x"], to: "counter_log") }?.code == .damaged)
    #expect(
      (try FileSystem.kind(of: main) == nil) == (harm == "delete"), "no new file takes its place")
  }
}
