/// What is timed. docs/performance.md describes each.
enum Workload: String, CaseIterable {
  case bulkInsert = "bulk-insert"
  case service
  case pointRead = "point-read"
  case pointReadAsync = "point-read-async"
  case fetchOne = "fetch-one"
  case scan, mixed
  case concurrentCommits = "concurrent-commits"
  case crossClassCommit = "cross-class-commit"
  case unlock, lock
  case beyondCache = "beyond-cache"

  struct Sample {
    let seconds: Double
    /// The same for every contender.
    let answer: Int
  }

  /// How many rows the table must have beforehand.
  func rowsNeeded(of rows: Int) -> Int {
    self == .bulkInsert ? 0 : self == .beyondCache ? rows * 10 : rows
  }

  /// `round` counts the samples so far, of any workload, so that each writes rows of its own.
  func sample(_ contender: any Contender, rows: Int, round: Int) async throws -> Sample {
    var random = SplitMix(seed: round)
    let newItems = { (count: Int) in (1...count).map { Item(id: rows + round * 10_000 + $0) } }
    let total = { (items: [Item]) in items.reduce(0) { $0 &+ $1.digest } }
    switch self {
    case .bulkInsert:
      try await contender.reset()
      let items = (1...rows).map(Item.init)
      return try await time(
        { try contender.insert(items) }, answer: { try total(contender.scan()) })
    case .pointRead, .beyondCache:
      let limit = rowsNeeded(of: rows)
      _ = try contender.read(random.keys(rows / 2, upTo: limit)[...])
      let keys = random.keys(rows * 2 / 5, upTo: limit)
      return try await time({ try contender.read(keys[...]) }, answer: { $0 })
    case .service:
      func calls() -> [[ServiceCall]] {
        (0..<8).map { _ in
          random.keys(max(20, rows / 400), upTo: rows).map { key in
            random.next() % 20 == 0 ? .update(key) : .page(from: Item(id: Int(key)).code)
          }
        }
      }
      _ = try await contender.serve(calls())
      let calls = calls()
      return try await time(
        { try await contender.serve(calls) }, answer: { try $0 &+ contender.totals() })
    case .pointReadAsync, .fetchOne:
      let read = self == .fetchOne ? contender.fetch(sideBySide:) : contender.read(sideBySide:)
      try contender.openReaders(8)
      _ = try await read((0..<8).map { _ in random.keys(rows / 16, upTo: rows) })
      let keys = (0..<8).map { _ in random.keys(rows / 20, upTo: rows) }
      return try await time({ try await read(keys) }, answer: { $0 })
    case .scan:
      _ = try contender.scan()
      return try await time(contender.scan, answer: total)
    case .mixed:
      _ = try contender.scan()
      let batches = (0..<max(1, rows / 500)).map { _ in random.keys(101, upTo: rows) }
      return try await time(
        {
          try batches.reduce(0) { sum, keys in
            try contender.setAmount(of: keys[0], to: keys[1])
            return try sum &+ contender.read(keys[1...])
          }
        }, answer: { try $0 &+ contender.totals() })
    case .concurrentCommits:
      let items = newItems(3_200)
      let lists = (0..<32).map { Array(items[$0 * 100..<$0 * 100 + 100]) }
      return try await time(
        { try await contender.insert(sideBySide: lists) }, answer: contender.totals)
    case .crossClassCommit:
      let items = newItems(1_000)
      return try await time(
        { try items.forEach(contender.insertWithCard) }, answer: contender.totals)
    case .unlock:
      try await contender.lock()
      return try await time({ try await contender.unlock(connections: 4) }, answer: { $0 })
    case .lock:
      try await contender.lock()
      _ = try await contender.unlock(connections: 4)
      let answer = try contender.totals()
      let sample = try await time(contender.lock, answer: { answer })
      _ = try await contender.unlock(connections: 1)
      return sample
    }
  }

  func time<T>(_ work: () async throws -> T, answer: (T) throws -> Int) async throws -> Sample {
    let start = ContinuousClock.now
    let result = try await work()
    return Sample(seconds: start.duration(to: .now) / .seconds(1), answer: try answer(result))
  }
}
