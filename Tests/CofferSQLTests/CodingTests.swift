import Foundation
import TestSupport
import Testing

@Suite struct CodingTests {
  enum Status: String, Codable { case open, paid }
  struct Address: Codable, Equatable {
    var street: String
    var since: Date
  }
  struct Everything: Codable, Equatable {
    var patientID: Int64
    var small: Int8
    var wide: UInt64
    var flag: Bool
    var ratio: Float
    var text: String
    var missing: String?
    var status: Status
    var optionalStatus: Status?
    var bytes: [UInt8]
    var data: Data
    var id: UUID
    var price: Decimal
    var when: Date
    var address: Address
    var tags: [String]
    var counts: [String: Int]
  }

  func row(_ sql: String, _ values: [SQLValue] = []) throws -> Row {
    try Connection.inMemory().rows(sql, values)[0]
  }

  @Test func recordRoundTrips() throws {
    let when = Date(timeIntervalSince1970: 1_700_000_000.25)
    let record = Everything(
      patientID: .min, small: -8, wide: 9, flag: true, ratio: 0.5, text: "a\0b é", missing: nil,
      status: .paid, optionalStatus: .open, bytes: [], data: Data([0, 255]), id: UUID(),
      price: Decimal(string: "12345678901234567890.01")!, when: when,
      address: Address(street: "High St", since: when), tags: ["x"], counts: ["k": 1])
    let fields = try RowEncoder.fields(of: record)
    let names = fields.map { $0.name == "patientID" ? "patient_id" : $0.name }
    let stored = try row(
      "SELECT " + names.map { "? AS \"\($0)\"" }.joined(separator: ", "), fields.map(\.value))
    #expect(try stored.decode(Everything.self) == record)
    #expect(stored["missing"] == .null && stored["bytes"] == .blob([]))
    #expect(stored["when"] == .text("2023-11-14 22:13:20.250"))
    #expect(stored["address"] == .text(#"{"since":"2023-11-14 22:13:20.250","street":"High St"}"#))
  }

  @Test(arguments: [
    "2020-01-01 08:00:00", "2020-01-01T10:00:00+02:00", "2020-01-01T08:00Z",
    "2020-01-01t03:00:00.000-0500",
  ])
  func datesAreRead(text: String) {
    #expect(Date(sqlValue: .text(text)) == Date(timeIntervalSince1970: 1_577_865_600))
  }

  @Test(arguments: ["2021-02-29", "2020-13-01", "2020-01-01 25:00", "2020-01-01x", "yesterday", ""])
  func nonDatesAreNot(text: String) { #expect(Date(sqlValue: .text(text)) == nil) }

  @Test func datesBefore1970AndOutOfRangeSurvive() {
    for seconds in [-0.5, -9e9, 1e15] {
      let date = Date(timeIntervalSince1970: seconds)
      #expect(Date(sqlValue: date.sqlValue) == date)
    }
  }

  @Test func misfitsThrowAndNameTheColumnNotTheValue() throws {
    struct Order: Decodable { var status: Status }
    struct Count: Decodable { var n: Int8 }
    let errors = [
      failureNow { try row("SELECT 'secret' AS status").decode(Order.self) },
      failureNow { try row("SELECT 'secret' AS n").decode(Count.self) },
      failureNow { try row("SELECT 4111 AS n").decode(Count.self) },
      failureNow { try row("SELECT 1.5 AS n").decode(Count.self) },
      failureNow { try row("SELECT NULL AS n").decode(Count.self) },
      failureNow { try row("SELECT 1 AS other").decode(Count.self) },
      failureNow { try row("SELECT -1 AS n").decode(UInt.self) },
      failureNow { try row("SELECT 'secret' AS n").decode([Int].self) },
    ]
    for error in errors {
      #expect(error?.code == .conversion)
      #expect(error?.message.contains(/column (n|status)/) == true)
      #expect(error?.description.contains(/secret|4111/) == false)
    }
  }

  @Test func valuesThatCannotBeStoredThrow() {
    #expect(failureNow { try RowEncoder.fields(of: ["n": UInt64.max]) }?.code == .conversion)
    #expect(failureNow { try RowEncoder.fields(of: [1, 2]) }?.code == .conversion)
    #expect(failureNow { try row("SELECT ?", [.real(.nan)]) }?.code == .conversion)
  }
}
