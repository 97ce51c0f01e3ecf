import Foundation
import TestSupport
import Testing

@Suite struct FileClassificationTests {
  func classes(_ bytes: some Sequence<UInt8>) async throws -> [String] {
    let scratch = try ScratchDirectory()
    return try await Classifier().classify(fileAt: scratch.write(bytes, to: "patients.dat")).map {
      proposal in
      ([proposal.name] + proposal.verdict.findings.map { "\($0.kind)@\($0.field ?? "")" }).joined(
        separator: " ")
    }
  }

  static let csv = "id,Diagnosis,note\n1,x,\"a, \"\"b\"\"\n4111111111111111\"\n2,é,c\n"

  @Test(arguments: [
    Array(csv.utf8), Array(("\u{FEFF}" + csv.replacing("\n", with: "\r\n")).utf8),
    Array(csv.replacing(",", with: ";").utf8),
    ("\u{FEFF}" + csv.replacing(",", with: "\t")).utf16.flatMap(\.byteSwapped.bigEndianBytes),
    csv.unicodeScalars.map { UInt8($0.value) },
    Array(("Export, 2026\n\nAll rows,,\n,,\n" + csv + "\n\n").utf8),
  ])
  func csvHoweverSaved(bytes: [UInt8]) async throws {
    #expect(try await classes(bytes) == ["patients health@Diagnosis card-number@note"])
  }

  @Test func csvWithoutAHeaderShowsNoValue() async throws {
    #expect(
      try await classes("1,4111111111111111\n2,5555555555554444".utf8) == [
        "patients card-number@column 2 card-number@"
      ])
  }

  @Test func jsonRecordsAreNamedByLine() async throws {
    #expect(
      try await classes("{\"a\": \"]\\\"\"}\n\n{\"email\": 1}\n".utf8) == ["1", "3 email@email"])
    #expect(try await classes("```json\n// export\n{\"email\": 1}\n```".utf8) == ["3 email@email"])
    #expect(
      try await classes("[\r\n {\"a\": [1]},\r\n {\r\n\"iban\": 1}\r\n]".utf8) == [
        "2", "3 iban@iban",
      ])
  }

  @Test(arguments: ["", "a,b\n1,\"open", "[{\"a\": 1}", "{\"a\": 1}\n{\"a\"", "\u{1}\0\u{2}binary"])
  func badFilesAreErrors(text: String) async {
    #expect(await failure { try await classes(text.utf8) }?.code == .invalidInput)
  }
}
