import Coffer

/// Times each operation at a usual size and at ten times that, in each thing that a vault can have many of.
final class Growth {
  enum Dimension: String, CaseIterable {
    case rows, tables, migrations, columns, records, files
    case keychainItems = "keychain-items"
    case appends, observers

    var usualSize: Int {
      switch self {
      case .rows: 20_000
      case .tables: 60
      case .migrations: 30
      case .columns, .files, .keychainItems, .observers: 100
      case .records: 2_000
      case .appends: 5_000
      }
    }
  }

  struct Outcome {
    let dimension: Dimension
    let operation: String
    let size: Int
    let seconds: (usual: Double, tenfold: Double)

    var text: String {
      "\(size) \(dimension.rawValue): \(operation)".padded(to: 50)
        + [seconds.usual * 1_000, seconds.tenfold * 1_000, seconds.tenfold / seconds.usual].map {
          String(cell: $0)
        }.joined()
    }

    var json: JSON {
      JSON([
        "workload": .text("growth"), "dimension": .text(dimension.rawValue),
        "operation": .text(operation),
        "size": JSON(size), "usual": .number(String(seconds.usual)),
        "tenfold": .number(String(seconds.tenfold)),
      ])
    }
  }

  static let header: String =
    "growth, ms".padded(to: 50) + ["usual", "tenfold", "ratio"].map { String(cell: $0) }.joined()

  let size: Int
  private var operations: [String] = []
  private var samples: [String: [Double]] = [:]

  private init(size: Int) { self.size = size }

  /// Each time is the median of `sampleCount`. The usual size is divided by `shrinking`.
  static func run(_ dimension: Dimension, sampleCount: Int, shrinking: Int) async throws
    -> [Outcome]
  {
    let size = max(2, dimension.usualSize / shrinking)
    let usual = Growth(size: size)
    let tenfold = Growth(size: size * 10)
    for _ in 0..<sampleCount {
      try await usual.survey(dimension)
      try await tenfold.survey(dimension)
    }
    return usual.operations.map {
      Outcome(
        dimension: dimension, operation: $0, size: size,
        seconds: (usual.median(of: $0), tenfold.median(of: $0)))
    }
  }

  func time<T>(_ operation: String, _ work: () async throws -> T) async throws {
    let start = ContinuousClock.now
    _ = try await work()
    if samples[operation] == nil { operations.append(operation) }
    samples[operation, default: []].append(start.duration(to: .now) / .seconds(1))
  }

  private func median(of operation: String) -> Double {
    samples[operation].map { $0.sorted()[$0.count / 2] } ?? 0
  }
}
