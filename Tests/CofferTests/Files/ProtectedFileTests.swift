import Foundation
import TestSupport
import Testing

@Suite struct ProtectedFileTests {
  @Test func aFileAboutAPersonIsSensitive() async throws {
    let files = try await Fixture.pharmacy().vault.files
    let patient = Subject(table: "patients", key: 1)
    let raised = Compartment(.sensitive, .untilFirstUnlock)
    func put(_ options: FileOptions) async throws -> Compartment {
      try await files.put(Data("x"), as: "f", options: options).compartment
    }
    #expect(try await put(FileOptions(.consumerGrade)).classification == .consumerGrade)
    #expect(try await put(FileOptions(.consumerGrade, subject: patient)) == raised)
    #expect(try await put(FileOptions(.consumerGrade)) == raised, "it inherits the subject")
    #expect(
      await failure { try await put(FileOptions(.consumerGrade, protection: .none)) }?.code
        == .refused)
  }
  static let options = FileOptions(.sensitive)

  static func noise(_ count: Int) -> Data { Data(Sodium.randomBytes(count)) }

  @Test(arguments: [0, 1, 262_143, 262_144, 262_145, 4_194_304, 4_194_305])
  func roundTrip(size: Int) async throws {
    let fixture = try await Fixture()
    let data = Self.noise(size)
    #expect(
      try await fixture.vault.files.put(data, as: "dir/é.bin", options: Self.options).size == size)
    #expect(try await fixture.vault.files.get("dir/é.bin") == data)
    #expect(try await fixture.vault.files.list(prefix: "dir/").files.map(\.size) == [size])
    #expect(try await fixture.vault.files.list(prefix: "x").files.isEmpty)
    #expect(try await fixture.vault.files.delete("dir/é.bin"))
    #expect(try await fixture.vault.files.get("dir/é.bin") == nil)
  }

  @Test(arguments: [true, false])
  func aPutThatFailsLeavesTheOldFileAndNoRemains(byLock: Bool) async throws {
    struct Cut: Error {}
    let fixture = try await Fixture(configuration: .with { $0.purgeInterval = nil })
    let (vault, rounds) = (fixture.vault, Recorder<Int>())
    try await vault.files.put(Data("old"), as: "f", options: Self.options)
    let pieces = AsyncThrowingStream<Data, any Error> {
      rounds.add(0)
      if rounds.values.count == 1 { return Data("unfinished words") + Data(count: 5 << 20) }
      guard byLock else { throw Cut() }
      await vault.lock()
      return nil
    }
    let error = await failure {
      try await vault.files.put(contentsOf: pieces, as: "f", options: Self.options)
    }
    #expect(error?.code == (byLock ? .locked : .foreign))
    try await fixture.restart()
    try await fixture.vault.unlock()
    try await fixture.vault.purge()
    #expect(try await fixture.vault.files.get("f")?.text == "old")
    try await fixture.restart()
    try await fixture.vault.unlock()
    #expect(try await fixture.filesHolding("unfinished words").isEmpty)
  }

  @Test func aReaderNeverMixesVersions() async throws {
    let fixture = try await Fixture()
    let files = fixture.vault.files
    try await files.put(Data(count: 3 << 20), as: "f", options: Self.options)
    var reading = try #require(try await files.contents(of: "f")).makeAsyncIterator()
    _ = try await reading.next()
    try await files.put(Data(repeating: 1, count: 3 << 20), as: "f", options: Self.options)
    let error = await failure {
      while let piece = try await reading.next() { #expect(piece.first == 0) }
    }
    #expect(error?.code == .busy)
  }

  @Test func theGuardSeesAcrossChunks() async throws {
    let fixture = try await Fixture()
    let files = fixture.vault.files
    let lead = Data(repeating: 10, count: 262_144 - 8)
    #expect(
      await failure {
        try await files.put(lead + Data("4111111111111111\n"), as: "f", options: Self.options)
      }?.code == .refused)
    try await files.put(
      lead.dropLast(8) + Data("41111111111111119999\n"), as: "f", options: Self.options)
    var allowing = Self.options
    allowing.exceptions = [.cardNumber]
    try await files.put(Data("4111111111111111"), as: "f", options: allowing)
    #expect(
      await failure {
        try await files.put(
          Data(), as: "f", options: FileOptions(.highlySensitive, protection: ProtectionClass.none))
      }?.code == .refused)
  }

  @Test func movingErasingAndExpiringLeaveNoTrace() async throws {
    let offset = Recorder<Double>()
    let fixture = try await Fixture.pharmacy(
      configuration: .with { $0.now = { Date() + (offset.values.last ?? 0) } })
    let (vault, patient) = (fixture.vault, Subject(table: "patients", key: 1))
    try await vault.files.put(Data("raised words"), as: "a", options: FileOptions(.consumerGrade))
    try await vault.files.put(
      Data("raised words"), as: "a", options: FileOptions(.sensitive, retention: .days(1)))
    #expect(try await fixture.filesHolding("raised words").hasOnly { $0.contains("sensitive") })
    for number in 0..<40 {
      try await vault.files.put(
        Data("scanned words"), as: "scan of \(number)",
        options: FileOptions(.highlySensitive, subject: patient))
      try await vault.files.put(
        Data("kept"), as: "k\(number)", options: FileOptions(.highlySensitive))
    }
    for name in ["a", "scan of 0"] {
      try await vault.files.put(Data("replaced"), as: name, options: FileOptions(.sensitive))
    }
    #expect(try await vault.erase(patient).deletedFiles == 40)
    offset.add(90_000)
    #expect(try await vault.purge().first { $0.name == "files:" }?.deleted == 1)
    for words in ["scanned words", "scan of", "raised words"] {
      #expect(try await fixture.filesHolding(words).isEmpty)
    }
    #expect(try await vault.files.list().files.count == 40)
  }
}
