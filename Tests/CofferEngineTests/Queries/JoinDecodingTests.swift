import Foundation
import TestSupport
import Testing

/// Results in which several columns have one name.
@Suite struct JoinDecodingTests {
  struct Visit: Codable, Equatable, Sendable {
    var id: Int
    var note: String?
  }
  struct Patient: Codable, Equatable {
    var name: String
    var id: Int
  }

  static let join = "patients p JOIN visits v ON v.patient_id = p.id"
  let notices = Recorder<Notice>()
  var doubts: [String] { notices.values.filter { $0.kind == .ambiguousColumn }.map(\.description) }

  func fixture() async throws -> Fixture {
    try await Fixture(
      schema: classed(
        """
        @high CREATE TABLE patients (id INTEGER PRIMARY KEY, name);
        @high CREATE TABLE visits (id INTEGER PRIMARY KEY, patient_id, note);
        @low CREATE TABLE rooms (ID TEXT PRIMARY KEY, floor_number);
        CREATE VIEW joined AS SELECT * FROM \(Self.join);
        INSERT INTO patients VALUES (1, 'Ann'); INSERT INTO visits VALUES (7, 1, 'qzx'); INSERT INTO rooms VALUES ('a', 2);
        """), configuration: .with { [notices] in $0.onNotice = notices.add })
  }

  @Test func eachTypeGetsItsOwnTablesColumn() async throws {
    let vault = try await fixture().vault
    for source in [
      Self.join, "visits v JOIN patients p", "joined", "(SELECT * FROM \(Self.join))",
      "rooms, \(Self.join)", "(SELECT max(id) + 1 AS id FROM visits), \(Self.join)",
    ] {
      let sql = SQL(raw: "SELECT * FROM \(source)")
      let (visits, patients) = try await vault.write { db in
        try (
          db.fetchAll(Visit.self, sql) + [
            db.fetchOne(Visit.self, sql), db.cursor(Visit.self, sql).next(),
            db.fetchOne(sql)?.decode(Visit.self),
            db.run(script: sql.text)[0].rows[0].decode(Visit.self),
          ], db.fetchAll(Patient.self, sql)
        )
      }
      #expect(visits == Array(repeating: Visit(id: 7, note: "qzx"), count: 5), "\(source)")
      #expect(patients == [Patient(name: "Ann", id: 1)], "\(source)")
    }
    #expect(doubts == [])
  }

  @Test func longResultsAndObservationsDoToo() async throws {
    let vault = try await fixture().vault
    try await vault.execute(
      "WITH RECURSIVE n(i) AS (SELECT 8 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) INSERT INTO visits SELECT i, 1, NULL FROM n"
    )
    let updates = vault.observe {
      try $0.fetchAll(Visit.self, "SELECT * FROM \(raw: Self.join) ORDER BY v.id")
    }
    guard case .value(let visits) = try await updates.makeAsyncIterator().next() else {
      throw CofferError(.misuse, "No value came.")
    }
    #expect(visits.map(\.id) == Array(7...5_000))
  }

  @Test func theFirstColumnNeedNotFitTheType() async throws {
    struct Room: Decodable, Equatable {
      var id: String?
      var floorNumber: Int?
    }
    let vault = try await fixture().vault
    try await vault.read { db in
      let visits = try db.fetchAll(Visit.self, "SELECT * FROM patients p RIGHT JOIN visits v ON 0")
      #expect(visits == [Visit(id: 7, note: "qzx")])
      let rooms = try db.fetchAll(Room.self, "SELECT * FROM patients LEFT JOIN rooms ON 0")
      #expect(rooms == [Room()])
    }
  }

  @Test func partsAndSuperclassesGetTheirOwn() async throws {
    struct Pair: Decodable {
      let patient: Patient
      let visit: Visit
      init(from decoder: any Decoder) throws {
        patient = try Patient(from: decoder)
        visit = try Visit(from: decoder)
      }
    }
    class Base: Decodable { var id: Int }
    final class Noted: Base {
      enum Keys: CodingKey { case note }
      required init(from decoder: any Decoder) throws {
        let container = try decoder.container(keyedBy: Keys.self)
        _ = try container.decode(String.self, forKey: .note)
        try super.init(from: container.superDecoder())
      }
    }
    try await fixture().vault.read { db in
      let pair = try db.fetchAll(Pair.self, "SELECT * FROM rooms, \(raw: Self.join)")
      #expect(pair.map { [$0.patient.id, $0.visit.id] } == [[1, 7]])
      #expect(try db.fetchOne(Noted.self, "SELECT * FROM \(raw: Self.join)")?.id == 7)
    }
    #expect(doubts == [])
  }

  @Test func inDoubtTheFirstIsTakenAndThatIsSaidOnce() async throws {
    struct Mixed: Decodable { var id: Int, name: String, note: String, patientID: Int }
    let fixture = try await fixture()
    for round in 0..<3 {
      try await fixture.vault.read { db throws in
        let sql: SQL = "SELECT * FROM \(raw: Self.join) WHERE \(raw: "\(round + 1)")"
        #expect(try db.fetchAll(Mixed.self, sql).map(\.id) == [1])
      }
      await fixture.vault.lock()
      try await fixture.vault.unlock()
    }
    #expect(doubts.count == 1)
    #expect(doubts.first?.contains("named id, from patients and visits") == true)

    try await fixture.vault.write { db in
      try db.execute("INSERT INTO visits VALUES (8, 1, 'later')")
      let sql: SQL = "SELECT * FROM patients, visits a JOIN visits b ON b.id > a.id"
      #expect(try db.fetchOne(Visit.self, sql) == Visit(id: 7, note: "qzx"))
    }
    #expect(doubts.count == 3 && !doubts.joined().contains("qzx"))
  }

  @Test func aColumnThatTheQueryNamesKeepsItsPlace() async throws {
    try await fixture().vault.write { db in
      #expect(
        try db.fetchOne(Visit.self, "SELECT '***' AS note, * FROM visits")
          == Visit(id: 7, note: "***"))
      let returned = try db.fetchAll(
        Visit.self, "UPDATE visits SET note = 'new' RETURNING 0 AS id, *")
      #expect(returned == [Visit(id: 0, note: "new")])
    }
    #expect(doubts.count == 2)
  }
}
