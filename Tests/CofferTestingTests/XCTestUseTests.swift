import CofferTesting
import XCTest

final class XCTestUseTests: XCTestCase {
  func testAFixtureLocksAndShowsALeak() async throws {
    let fixture = try await Fixture(
      schema: "-- coffer:class sensitive\nCREATE TABLE t (v)",
      seed: [.sql("INSERT INTO t VALUES ('private words')")])
    await fixture.device.lock()
    XCTAssertEqual(fixture.vault.lockState, .locked)
    try fixture.requireUnreadable("private words")
    try fixture.directory.write("saw private words".utf8, to: "logs/service.log")
    XCTAssertThrowsError(
      try fixture.requireUnreadable("private words", alsoIn: [fixture.directory["logs"]]))
  }
}
