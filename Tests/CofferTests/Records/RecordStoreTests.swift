import Foundation
import TestSupport
import Testing

@Suite struct RecordStoreTests {
  struct Ticket: Codable, Equatable {
    var title: String
    var due = Date(timeIntervalSince1970: 1_700_000_000.5)
  }

  let fixture: Fixture
  var records: Records { fixture.vault.records }
  let forever = RecordOptions(retention: .forever)

  init() async throws { fixture = try await Fixture() }

  @Test func eachGoesToItsClassAndComesBack() async throws {
    let titles = ["a": "plain", "b": "ask a@example.org", "c": "refund 4111111111111111"]
    for (id, title) in titles {
      try await records.put(Ticket(title: title), in: "tickets", id: id, options: forever)
    }
    try await fixture.restart()
    try await fixture.device.unlock()
    let listing = try await records.list("tickets")
    #expect(
      listing.records.map(\.classification) == [.consumerGrade, .sensitive, .highlySensitive]
        && !listing.isPartial)
    #expect(
      try await records.get(Ticket.self, id: "c", in: "tickets") == Ticket(title: titles["c"]!))
    #expect(try await records.list("tickets", after: "a", limit: 1).records.map(\.id) == ["b"])
    #expect(
      try await [records.delete(id: "b", in: "tickets"), records.delete(id: "b", in: "tickets")]
        == [true, false])
    #expect(try fixture.filesExposing("tickets", "refund").isEmpty)
  }

  @Test func changeOfClassMovesItAndLeavesNothing() async throws {
    try await records.put(Ticket(title: "qzx"), in: "tickets", id: "t")
    #expect(try await fixture.filesHolding("qzx").hasOnly { $0.hasPrefix("consumer") })
    try await records.put(
      Ticket(title: "qzx 4111111111111111"), in: "tickets", id: "t", options: forever)
    #expect(try await Set(fixture.filesHolding("qzx").map { $0.prefix(6) }) == ["highly"])
    #expect(
      try await records.put(Ticket(title: "fine"), in: "tickets", id: "t").verdict.classification
        == .consumerGrade)
    #expect(try await fixture.filesHolding("qzx") == [])
    #expect(try await records.list("tickets").records.count == 1)
  }

  @Test func aSubjectMakesItPersonalData() async throws {
    try await fixture.migrate(classed("@middle CREATE TABLE people (id INTEGER PRIMARY KEY)"))
    var options = RecordOptions(subject: Subject(table: "people", key: 1))
    try await records.put(json: "{}", in: "surveys", id: "a", options: options)
    try await records.put(json: "[]", in: "surveys", id: "a")
    options.classification = .consumerGrade
    #expect(
      await failure { try await records.put(json: "{}", in: "surveys", options: options) }?.code
        == .refused)
    options.about = .owner
    try await records.put(json: "{}", in: "surveys", id: "b", options: options)
    #expect(
      try await records.list("surveys").records.map(\.classification) == [
        .sensitive, .consumerGrade,
      ])
  }

  @Test(arguments: [("[", "]"), (#"{"a":"#, "}")], ["[]", "{}", "[1]"])
  func itHasAtMost200Levels(wrapper: (open: String, close: String), innermost: String) async throws
  {
    func nested(_ levels: Int) -> String {
      String(repeating: wrapper.open, count: levels - 1) + innermost
        + String(repeating: wrapper.close, count: levels - 1)
    }
    try await records.put(json: nested(200), in: "deep")
    let error = await failure { try await records.put(json: nested(201), in: "deep") }
    #expect(error?.message.contains("over 200 levels") == true)
    let file = try fixture.directory.write(#"{"a":\#(nested(200))}"#.utf8, to: "deep.jsonl")
    let imported = await failure { try await fixture.vault.importRecords(from: file, into: "deep") }
    #expect(imported?.message.contains("over 200 levels") == true)
  }

  @Test func whileLockedItIsPartialOrLockedNeverMissing() async throws {
    try await records.put(Ticket(title: "plain"), in: "tickets", id: "open")
    try await records.put(Ticket(title: "a@example.org"), in: "tickets", id: "closed")
    await fixture.vault.lock()
    let listing = try await records.list("tickets")
    #expect(listing.isPartial && listing.records.map(\.id) == ["open"])
    for id in ["closed", "unknown"] {
      #expect(await failure { try await records.get(id: id, in: "tickets") }?.code == .locked)
      #expect(await failure { try await records.delete(id: id, in: "tickets") }?.code == .locked)
      #expect(
        await failure { try await records.put(Ticket(title: "twin"), in: "tickets", id: id) }?.code
          == .locked)
    }
    #expect(await failure { try await records.put(["email": "x"], in: "others") }?.code == .locked)
    try await records.put(Ticket(title: "changed"), in: "tickets", id: "open")
    try await records.put(Ticket(title: "new"), in: "tickets")
    try await records.put(["theme": "dark"], in: "settings", id: "look")
    #expect(try await records.get(id: "unknown", in: "settings") == nil)
    #expect(try await !records.list("settings").isPartial)
  }

  @Test func aClassIsNeverLoweredSilently() async throws {
    try await records.put(
      ["a": 1], in: "c", id: "x", options: RecordOptions(classification: .sensitive))
    #expect(try await records.put(["a": 2], in: "c", id: "x").verdict.classification == .sensitive)
    for (id, record) in [("x", ["a": "b"]), ("y", ["email": "b"])] {
      let error = await failure {
        try await records.put(
          record, in: "c", id: id, options: RecordOptions(classification: .consumerGrade))
      }
      #expect(error?.code == .refused)
    }
    #expect(
      try await records.put(["a": 1], in: "c", id: "ann@example.org").verdict.classification
        == .sensitive)
  }

  @Test func refusalsStoreNothingAndShowNoValue() async throws {
    let errors = await [
      failure {
        try await records.put(json: #"{"password": "hunter2"}"#, in: "c", options: forever)
      },
      failure { try await records.put(json: #"{"note": "4111111111111111"}"#, in: "c") },
      failure { try await records.put(json: "{hunter2", in: "c") },
      failure { try await records.put(json: "{}", in: "no spaces") },
    ]
    #expect(errors.map { $0?.code } == [.refused, .refused, .invalidInput, .invalidInput])
    #expect(!"\(errors)".contains(#/hunter2|4111/#))
    #expect(try await records.list("c").records.isEmpty)
  }
}

@Suite struct AuditTests {
  func summary(_ vault: Vault) async throws -> [String: Int] {
    try await vault.auditLog().reduce(into: [:]) {
      $0["\($1.event) \($1.table ?? "")".trimmed, default: 0] += $1.count
    }
  }

  @Test func recordsWhatThePolicyAudits() async throws {
    let fixture = try await Fixture(schema: ThreeClasses.schema)
    try await fixture.vault.write(ThreeClasses.addToAll)
    _ = await failure {
      try await fixture.vault.execute(
        "DELETE FROM middle; INSERT INTO low VALUES (5, '4111111111111111')")
    }
    for table in ["low", "middle", "high", "high"] {
      _ = try await fixture.vault.lines("SELECT * FROM \(table)")
    }
    _ = try await fixture.vault.exportKey(forTable: "high")
    await fixture.vault.lock()
    try await fixture.restart()
    _ = await failure { try await fixture.vault.unlock(Passphrase("wrong")) }
    #expect(
      try await summary(fixture.vault) == [
        "created": 1, "write middle": 1, "write high": 1, "refusal low": 1, "read high": 2,
        "key-export high": 1, "lock": 1, "failed-unlock": 1,
      ])
    #expect(
      try await !"\(fixture.vault.auditLog())".contains("4111")
        && fixture.filesExposing("unlock\0", "middle").isEmpty)
    #expect(try await fixture.vault.verifyAuditLog(with: fixture.passphrase) >= 8)
  }

  @Test func hiddenReadsAndCascadesCountAndNamesStayOut() async throws {
    let fixture = try await Fixture.pharmacy()
    let before = try await summary(fixture.vault)
    _ = try await fixture.vault.lines("SELECT 1 FROM (SELECT 'x' AS number) NATURAL JOIN cards")
    try await fixture.vault.execute("DELETE FROM patients")
    _ = await failure {
      try await fixture.vault.records.put(json: #"{"Ann Smith": {"diagnosis": "flu"}}"#, in: "c")
    }
    #expect(
      await failure {
        try await fixture.vault.write { try $0.declassify(reason: sampleIBANs[0]) {} }
      }?.code == .refused)
    let after = try await summary(fixture.vault)
    #expect(
      ["read cards", "write prescriptions", "refusal c"].allSatisfy {
        after[$0] ?? 0 > before[$0] ?? 0
      })
    #expect(try await !"\(fixture.vault.auditLog())".contains("Smith"))
  }

  /// Runs SQL on the log as a holder of the device key could.
  func tamper(with fixture: Fixture, _ sql: String) async throws {
    await fixture.vault.close()
    let device = try #require(try DeviceKey.load(from: fixture.directory["device-key"]))
    let key = try #require(
      try KeybagFiles(directory: Directory(fixture.vault.path)).load().newest.keys(for: device)?
        .auditLogKey)
    try Connection.plain(
      "PRAGMA key = \"x'\(key.withOwnBytes { $0.hex })'\"; \(sql)", at: fixture.file("audit.db"))
    try await fixture.restart()
  }

  @Test(arguments: [
    "UPDATE entries SET event = 'unlock' WHERE event = 'failed-unlock'",
    "UPDATE entries SET time = time + 1 WHERE number = 1",
    "UPDATE entries SET subject = '' WHERE subject IS NULL", "DELETE FROM entries WHERE number = 0",
    "DELETE FROM entries WHERE number = 1",
    "DELETE FROM entries WHERE number = 2; UPDATE chains SET next = 2 WHERE id = 0",
    "DELETE FROM chains", "DROP TABLE entries",
    "INSERT INTO entries SELECT 7, number, time, event, subject, count, note, tag FROM entries",
  ])
  func tamperingShows(sql: String) async throws {
    let fixture = try await Fixture(configuration: .with { _ in })
    for _ in 0..<2 { _ = await failure { try await fixture.vault.unlock(Passphrase("wrong")) } }
    try await tamper(with: fixture, sql)
    try await fixture.device.unlock()
    #expect(
      await failure { try await fixture.vault.verifyAuditLog(with: fixture.passphrase) }?.code
        == .damaged)
  }

  @Test func lostLogNeverKeepsAnyoneOutButShows() async throws {
    let notices = Recorder<Notice>()
    let fixture = try await Fixture.pharmacy(configuration: .with { $0.onNotice = notices.add })
    await fixture.vault.close()
    try FileSystem.remove(fixture.file("audit.db"))
    try await fixture.restart()
    #expect(
      await failure { try await fixture.vault.exportKey(forTable: "settings") }?.code == .damaged,
      "no export goes unrecorded")
    try await fixture.device.unlock()
    #expect(
      try await fixture.vault.auditLog().prefix(2).map(\.event) == [.restarted, .unlock]
        && notices.values.map(\.kind) == [.auditTrouble, .purgeTrouble])
    #expect(
      await failure { try await fixture.vault.verifyAuditLog(with: fixture.passphrase) }?.message
        .contains("started again") == true)
  }

  @Test func sizeIsBoundedAndNoisePushesOutNoEvent() async throws {
    let fixture = try await Fixture(
      schema: ThreeClasses.schema, configuration: .with { $0.auditLimit = 5 })
    for _ in 0..<12 {
      _ = try await fixture.vault.lines("SELECT * FROM high")
      _ = try await fixture.vault.auditLog()
    }
    #expect(try await summary(fixture.vault) == ["created": 1, "read high": 5])
    #expect(try await fixture.vault.verifyAuditLog(with: fixture.passphrase) == 6)
  }
}
