import Coffer
import Glibc

@main
struct Bench {
  static let usage: String = """
    Usage: coffer-bench [--quick] [--json] [--rows N] [--alone] [WORKLOAD...]

      --quick   One sample of each workload instead of five, at full size.
      --json    Print the figures in seconds, as an array of objects.
      --rows N  The size of the table. The default is 500000. With fewer, the sizes for growth shrink too.
      --alone   Leave out the baselines, as for a profile.

    Workloads: \(Workload.allCases.map(\.rawValue).joined(separator: ", ")), latency, growth.
    One part of latency is latency:JOB, with one of \(Latency.Job.allCases.map(\.rawValue).joined(separator: ", ")).
    One part of growth is growth:NAME, with one of \(Growth.Dimension.allCases.map(\.rawValue).joined(separator: ", ")).
    The files, about 4 GB, go under TMPDIR, which should be on a real disk.
    """

  var sampleCount: Int = 5
  var rows: Int = 500_000
  var printsJSON: Bool = false
  var isAlone: Bool = false
  var workloads: [Workload] = []
  var jobs: [Latency.Job] = []
  var dimensions: [Growth.Dimension] = []

  static func main() async {
    guard let bench = Bench(CommandLine.arguments.dropFirst()) else {
      let isAsked = CommandLine.arguments.contains("--help")
      say(usage, to: isAsked ? STDOUT_FILENO : STDERR_FILENO)
      exit(isAsked ? 0 : 2)
    }
    do {
      try await bench.run()
    } catch {
      say("error: \(error)", to: STDERR_FILENO)
      exit(1)
    }
  }

  init?(_ arguments: ArraySlice<String>) {
    var rest = arguments
    while let word = rest.popFirst() {
      switch word {
      case "--quick": sampleCount = 1
      case "--json": printsJSON = true
      case "--alone": isAlone = true
      case "--rows":
        guard let count = rest.popFirst().flatMap(Int.init), (100...100_000_000).contains(count)
        else { return nil }
        rows = count
      case "latency": jobs = Latency.Job.allCases
      case _ where word.hasPrefix("latency:"):
        guard let job = Latency.Job(rawValue: String(word.dropFirst("latency:".count))) else {
          return nil
        }
        jobs.append(job)
      case "growth": dimensions = Growth.Dimension.allCases
      case _ where word.hasPrefix("growth:"):
        guard let dimension = Growth.Dimension(rawValue: String(word.dropFirst("growth:".count)))
        else { return nil }
        dimensions.append(dimension)
      default:
        guard let workload = Workload(rawValue: word) else { return nil }
        workloads.append(workload)
      }
    }
    guard workloads.isEmpty, jobs.isEmpty, dimensions.isEmpty else { return }
    workloads = Workload.allCases
    jobs = Latency.Job.allCases
    dimensions = Growth.Dimension.allCases
  }

  private func run() async throws {
    var objects = workloads.isEmpty ? [] : try await compareWithBaselines().map(\.json)
    if !jobs.isEmpty {
      show(Latency.header)
      try await Latency(rows: rows, jobs: jobs).run { outcome in
        show(outcome.text)
        objects.append(outcome.json)
      }
    }
    if !dimensions.isEmpty { show(Growth.header) }
    for dimension in dimensions {
      for outcome in try await Growth.run(
        dimension, sampleCount: min(sampleCount, 3), shrinking: max(1, 500_000 / rows))
      {
        show(outcome.text)
        objects.append(outcome.json)
      }
    }
    if printsJSON { Self.say(JSON.array(objects).text) }
  }

  private func show(_ line: String) { if !printsJSON { Self.say(line) } }

  private func compareWithBaselines() async throws -> [Report] {
    let scratch = try TemporaryDirectory()
    let coffer = CofferContender(in: scratch.path + "/coffer")
    let api = try StockLibrary(copyingTo: scratch.path + "/library.so")
    let baselines =
      isAlone
      ? [] : Baseline.Settings.allCases.map { Baseline($0, api: api, in: "\(scratch.path)/\($0)") }
    let all = Array(zip(Report.names, [coffer] + baselines as [any Contender]))
    var reports: [Report] = []
    var loaded = 0
    var round = 0
    show(Report.header)
    for workload in Workload.allCases where workloads.contains(workload) {
      // For anything else, the one under a mutex is the tuned one. But it needs the same rows as the others.
      let contenders = all.filter { name, _ in
        name != "mutex" || workload == .service
          || workload == .bulkInsert && workloads.contains(.service)
      }
      let needed = workload.rowsNeeded(of: rows)
      for (_, contender) in contenders where needed > loaded {
        try await contender.load(rowCount: needed)
      }
      loaded = max(needed, rows)
      var report = Report(workload: workload)
      for _ in 0..<sampleCount {
        round += 1
        var answers: Set<Int> = []
        // Each takes its turn at going first.
        for (name, contender) in contenders[(round % contenders.count)...]
          + contenders[..<(round % contenders.count)]
        {
          var sample = try await workload.sample(contender, rows: rows, round: round)
          answers.insert(sample.answer)
          if workload == .unlock, name == "tuned" {
            sample = try await workload.time(coffer.deriveKey) { 0 }
          }
          report.samples[name, default: []].append(sample.seconds)
        }
        guard answers.count == 1 else {
          throw CofferError(.damaged, "The answers to \(workload.rawValue) differ.")
        }
      }
      reports.append(report)
      show(report.text)
    }

    for (_, contender) in all { await contender.close() }
    withExtendedLifetime(scratch) {}
    return reports
  }

  private static func say(_ line: String, to descriptor: Int32 = STDOUT_FILENO) {
    _ = write(descriptor, line + "\n", line.utf8.count + 1)
  }
}
