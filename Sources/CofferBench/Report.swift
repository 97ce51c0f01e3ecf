import Coffer

/// The samples of one workload, in seconds, by contender.
struct Report {
  static let names: [String] = ["coffer"] + Baseline.Settings.allCases.map(\.rawValue)
  static let header: String = line(
    "workload", names.map { $0 + " ms" }, ["stock/coffer", "coffer/tuned"])

  let workload: Workload
  var samples: [String: [Double]] = [:]

  var json: JSON {
    .object(
      [("workload", .text(workload.rawValue))]
        + Self.names.map { ($0, median(of: $0).map { .number(String($0)) } ?? .null) })
  }

  /// Each median with half of the range of its samples.
  var text: String {
    let times = Self.names.map { name in
      guard let median = median(of: name), let low = samples[name]?.min(),
        let high = samples[name]?.max()
      else { return "-" }
      return Self.rounded(median * 1_000, places: 1)
        + (low < high ? " ±\(Int((high - low) / median * 50))%" : "")
    }
    let ratios = [("stock", "coffer"), ("coffer", "tuned")].map { above, below in
      median(of: above).flatMap { above in
        median(of: below).map { Self.rounded(above / $0, places: 2) }
      } ?? "-"
    }
    return Self.line(workload.rawValue, times, ratios)
  }

  private func median(of name: String) -> Double? {
    samples[name].map { $0.sorted() }.map { ($0[($0.count - 1) / 2] + $0[$0.count / 2]) / 2 }
  }

  private static func rounded(_ number: Double, places: Int) -> String {
    let scale = places == 1 ? 10.0 : 100.0
    return String((number * scale).rounded() / scale)
  }

  private static func line(_ name: String, _ times: [String], _ ratios: [String]) -> String {
    func padding(_ text: String, _ width: Int) -> String {
      String(repeating: " ", count: max(1, width - text.count))
    }
    return name + padding(name, 19) + (times + ratios).map { padding($0, 14) + $0 }.joined()
  }
}
