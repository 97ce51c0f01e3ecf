import CofferTesting
import Foundation

/// Heavy use of the tables `low` and `high`, which always have the same sum. It prints what is wrong.
enum LoadScenario: String {
  /// 64 tasks, through as many locks and unlocks as it is told.
  case load
  /// Writes until it is killed.
  case intruder
  case manyVaults

  func run(_ child: Child, count: Int) async throws {
    switch self {
    case .load: try await load(child, cycles: count)
    case .manyVaults: try await openMany(child, count: count)
    case .intruder:
      var configuration = child.configuration
      configuration.leaseTimeout = .seconds(600)
      let vault = try await Vault.open(
        at: child.directory + "/vault", unlockingWith: Passphrase(Fixture.passphraseText),
        configuration: configuration)
      while true {
        try await vault.write(Self.step)
        say("wrote")
      }
    }
  }

  @Sendable private static func step(_ db: Writer) throws {
    try db.execute("UPDATE low SET n = n + 1; UPDATE high SET n = n + 1")
  }

  private func load(_ child: Child, cycles: Int) async throws {
    var configuration = child.configuration
    configuration.gracePeriod = .milliseconds(5)
    let vault = try await Vault.open(
      at: child.directory + "/vault", unlockingWith: nil, configuration: configuration)
    let (writes, reads) = (Monitor(0), Monitor(0))
    try await vault.unlock(Passphrase(Fixture.passphraseText))
    say("ready")
    let tasks = (0..<64).map { number in
      Task {
        while !Task.isCancelled {
          do {
            try await work(number, on: vault, writes: writes, reads: reads)
          } catch {
            let isExpected = error is CancellationError || (error as? CofferError)?.code == .locked
            if !isExpected { say("wrong: \(error)") }
          }
          try? await Task.sleep(nanoseconds: .random(in: 1_000_000...30_000_000))
        }
      }
    }
    var samples: [[Int]] = []
    for cycle in 1...cycles {
      await vault.lock()
      try await vault.unlock(Passphrase(Fixture.passphraseText))
      try await Task.sleep(nanoseconds: 20_000_000)
      if cycle > cycles / 5 { samples.append(try Self.usage()) }
    }
    for task in tasks { task.cancel() }
    for task in tasks { await task.value }
    await vault.close()
    let halves = [samples[..<(samples.count / 2)], samples[(samples.count / 2)...]].map { half in
      (0..<3).map { column in half.map { $0[column] }.max() ?? 0 }
    }
    say(
      "done \(writes.read { $0 }) \(reads.read { $0 }) \((halves[0] + halves[1]).map(String.init).joined(separator: " "))"
    )
  }

  private func work(_ number: Int, on vault: Vault, writes: Monitor<Int>, reads: Monitor<Int>)
    async throws
  {
    switch number % 8 {
    case 0:
      try await vault.write(Self.step)
      writes.update { $0 += 1 }
    case 1, 2:
      try await vault.write {
        try $0.execute(
          "UPDATE \(name: number % 8 == 1 ? "low" : "high") SET padding = randomblob(50)")
      }
    default:
      let (low, high) = try await vault.read { db in
        (
          try db.fetchOne(Int.self, "SELECT n FROM low"),
          try db.fetchOne(Int.self, "SELECT n FROM high")
        )
      }
      if low != high { say("wrong: a read saw \(low ?? -1) and \(high ?? -1)") }
      reads.update { $0 += 1 }
    }
  }

  private func openMany(_ child: Child, count: Int) async throws {
    var limit = rlimit()
    getrlimit(__rlimit_resource_t(RLIMIT_NOFILE.rawValue), &limit)
    limit.rlim_cur = limit.rlim_max
    setrlimit(__rlimit_resource_t(RLIMIT_NOFILE.rawValue), &limit)
    let before = try Self.usage()
    var fixtures: [Fixture] = []
    for number in 0..<count {
      fixtures.append(
        try await Fixture(
          migrations: child.directory + "/Schemas",
          seed: [.sql("INSERT INTO high (n) VALUES (\(number))")]))
    }
    let during = try Self.usage()
    for (number, fixture) in fixtures.enumerated() {
      if try await fixture.vault.read({ try $0.fetchAll(Int.self, "SELECT n FROM high") }) != [
        number
      ] {
        say("wrong: vault \(number)")
      }
      await fixture.vault.close()
    }
    say("done \(zip(during, before).map { String(($0 - $1) / count) }.joined(separator: " "))")
  }

  /// Descriptors, threads, and resident KiB.
  private static func usage() throws -> [Int] {
    let pages = String(decoding: try File("/proc/self/statm", .read).readNext(200), as: UTF8.self)
      .split(separator: " ")[1]
    return try [
      FileSystem.list("/proc/self/fd").count, FileSystem.list("/proc/self/task").count,
      Int(pages)! * 4,
    ]
  }
}
