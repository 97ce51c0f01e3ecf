import Foundation
import TestSupport
import Testing

@Suite struct BenchTests {
  @Test func everyDimensionOfGrowthIsSurveyed() async throws {
    let outcome = try await Subprocess.run(
      [Subprocess.product("coffer-bench"), "--quick", "--json", "--rows", "1000", "growth"]
        + (isTorture ? ["latency"] : []))
    try #require(outcome.status == 0, "\(outcome.errors)")
    let reports = try #require(
      try JSONSerialization.jsonObject(with: Data(outcome.output)) as? [[String: Any]])
    #expect(Set(reports.compactMap { $0["dimension"] as? String }).count == 9)
  }

  @Test func everyContenderGivesTheSameAnswers() async throws {
    let workloads = [
      "bulk-insert", "service", "point-read", "point-read-async", "fetch-one", "scan", "mixed",
    ]
    let outcome = try await Subprocess.run(
      [Subprocess.product("coffer-bench"), "--quick", "--json", "--rows", "200"] + workloads)
    try #require(outcome.status == 0, "\(outcome.errors)")
    let reports = try #require(
      try JSONSerialization.jsonObject(with: Data(outcome.output)) as? [[String: Any]])
    #expect(reports.map { $0["workload"] as? String } == workloads)
    #expect(
      reports.hasOnly {
        Set($0.keys) == ["workload", "coffer", "stock", "tuned", "plain", "mutex"]
      })
  }
}
