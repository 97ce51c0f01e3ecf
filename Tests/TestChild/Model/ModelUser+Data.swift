import Foundation
import TestSupport

/// The steps that read and change data.
extension ModelUser {
  func readCell() async throws {
    let cell =
      ledger.cells.isEmpty
      ? cell(in: [.queue]) : random.pick(ledger.cells.keys.sorted { "\($0)" < "\($1)" })
    try await read(cell)
  }

  func read(_ cell: Cell) async throws {
    let access = Access(needs: cell.place.protection, outlivesALock: cell.place.isTable)
    // What is not in a table may be known to be missing while its class is closed.
    let isMissing = { (value: Int?) in value == nil && !cell.place.isTable }
    let found = try await call(access, revealsNothing: isMissing) {
      try await cell.fetch(from: $0)
    }
    if let found { try ledger.observe(found, in: cell) }
  }

  /// The same statement again and again, so that it comes to run on this task's own thread.
  func fetchInALoop() async throws {
    let cell = cell(in: Place.plainTables)
    let found = try await call(Access(needs: cell.place.protection, outlivesALock: true)) { vault in
      var found: Set<Int?> = []
      for _ in 0..<40 {
        found.insert(
          try await vault.fetchOne(Int.self, cell.query))
      }
      return found
    }
    for value in found ?? [] { try ledger.observe(value, in: cell) }
  }

  /// Begins on data that stays open and turns to protected data, which must be of the same moment.
  func readAcrossFiles() async throws {
    let pause = UInt32(random.below(20_000))
    _ = try await call(Access(needs: .complete)) { vault in
      try await vault.read { try Self.requireBalance($0, pausing: pause) }
    }
  }

  /// On a pinned snapshot, during which other processes have the lease.
  func query() async throws {
    let pause = UInt32(random.below(80_000))
    _ = try await call(Access(needs: .complete)) { vault in
      try await WorkerPool().run {
        try vault.query("SELECT 1") { db, run in
          usleep(pause)
          try Self.requireBalance(db)
          return try run()
        }
      }
    }
  }

  static func requireBalance(_ db: Reader, pausing microseconds: UInt32 = 0) throws {
    let debit = try db.fetchOne(Int.self, "SELECT n FROM debit")
    usleep(microseconds)
    let credit = try db.fetchOne(Int.self, "SELECT n FROM credit")
    guard debit == credit else {
      throw Violation("A read saw half of a commit: \(debit!) and \(credit!).")
    }
  }

  /// One transaction on up to three files, which now and then gives up at its end.
  func writeInOneTransaction(_ places: [Place]) async throws {
    struct GivesUp: Error {}
    var changes: [Cell: Int?] = [:]
    for _ in 0...random.below(3) {
      changes.updateValue(
        random.below(5) == 0 ? nil : newValue(), forKey: cell(in: places))
    }
    let books = random.below(3) == 0
    let givesUp = random.below(6) == 0
    let isBlocking = random.below(4) == 0
    let pause = UInt32(random.pick([0, 0, 2_000, 60_000]))
    let work: @Sendable (Writer) throws -> Void = { [changes] db in
      for (cell, value) in changes { try cell.store(value, db) }
      usleep(pause)
      if books { try db.execute("UPDATE debit SET n = n + 1; UPDATE credit SET n = n + 1") }
      if givesUp { throw GivesUp() }
    }
    // Deleting an item or a file that is not there needs nothing open.
    let real = changes.filter { $1 != nil || $0.place.isTable || !ledger[$0].contains(nil) }
    let access = Access(
      needs: books ? .complete : real.keys.map(\.place.protection).max() ?? .none,
      mayNeed: books ? .complete : changes.keys.map(\.place.protection).max())
    try await change(givesUp ? [:] : changes, access) {
      vault in
      do {
        try await isBlocking ? WorkerPool().run { try vault.write(work) } : vault.write(work)
      } catch is GivesUp {}
    }
  }

  /// Leaves a log that is long enough to be emptied at a hand-over, and stands back for one.
  func writeManyPages() async throws {
    let cell = cell(in: Place.plainTables)
    let value = newValue()
    try await change([cell: value], Access(needs: cell.place.protection)) { vault in
      try await vault.write { db in
        try cell.store(value, db)
        try db.execute(
          "UPDATE \(name: cell.place.rawValue) SET padding = zeroblob(500000) WHERE id = \(cell.key)"
        )
      }
    }
    await nap(upToMicroseconds: 100_000)
    try await read(cell)
  }

  /// Outgrows the smaller cache, writes over what was spilled, undoes that, and commits. Then stands back for a hand-over.
  func undoAPartOfAWrite() async throws {
    struct GivesUp: Error {}
    let cell = cell(in: Place.plainTables)
    let value = newValue()
    try await change([cell: value], Access(needs: cell.place.protection)) { vault in
      try await vault.write { db in
        try cell.store(value, db)
        do {
          try db.savepoint {
            for end in ["a", "b"] {
              try db.execute(
                """
                UPDATE \(name: cell.place.rawValue) SET padding = printf('%.100000c%.200000c', 'a', \(end))
                WHERE id = \(cell.key)
                """)
            }
            throw GivesUp()
          }
        } catch is GivesUp {}
      }
    }
    await nap(upToMicroseconds: 100_000)
    try await read(cell)
  }

  /// The queries overlap, and would keep the files pinned for ever if the deletion did not object.
  func deleteBesideQueries() async throws {
    let vault = shared.vault
    let queries = (0..<2).map { _ in
      Task {
        while !Task.isCancelled {
          _ = try await WorkerPool().run {
            try vault.query("SELECT 1") { _, run in
              usleep(40_000)
              return try run()
            }
          }
        }
      }
    }
    defer { for query in queries { query.cancel() } }
    let cell = cell(in: Place.items)
    for value in [newValue(), nil] {
      try await change([cell: value], Access(needs: cell.place.protection)) {
        try await cell.store(value, in: $0)
      }
    }
  }

  func writeOutsideTables(_ places: [Place]) async throws {
    let cell = cell(in: places)
    let value = random.below(4) == 0 ? nil : newValue()
    try await change([cell: value], Access(needs: cell.place.protection)) {
      try await cell.store(value, in: $0)
    }
    try await read(cell)
  }

  func append() async throws {
    let value = newValue()
    let cell = Cell(place: .log, key: key(value))
    try await change([cell: value], Access()) {
      try await $0.append(["id": cell.key, "n": value], to: "log")
    }
  }

  func importRows() async throws {
    let value = newValue()
    let cell = Cell(place: .log, key: key(value))
    let path = scratchPath() + ".csv"
    try overwrite(path, with: Array("id,n\n\(cell.key),\(value)\n".utf8))
    try await change([cell: value], Access()) {
      _ = try await $0.importRows(from: path, into: "log")
    }
  }

  func addPerson() async throws {
    let person = cell(in: [.people])
    let note = Cell(place: .notes, key: person.key)
    let value = newValue()
    try await change(
      [person: value, note: value], Access(needs: .complete)
    ) { vault in
      try await vault.write { db in for cell in [person, note] { try cell.store(value, db) } }
    }
  }

  func erasePerson() async throws {
    let person = cell(in: [.people])
    let cells = Place.personal.map { (Cell(place: $0, key: person.key), Int?.none) }
    try await change(
      Dictionary(uniqueKeysWithValues: cells), Access(needs: .complete)
    ) {
      _ = try await $0.erase(person.subject)
    }
  }

  func writeExpiring() async throws {
    let cell = cell(in: [.expiring])
    let value = newValue() * random.pick([1, -1])
    try await change([cell: value], Access(needs: .complete)) {
      try await cell.store(value, in: $0)
    }
  }

  func purge() async throws {
    let isPurged: Void? = try await call(Access(mayNeed: .complete)) { vault in
      for result in try await vault.purge() { if let failure = result.failure { throw failure } }
    }
    guard isPurged != nil else { return }
    for (cell, values) in ledger.cells { ledger[cell] = Set(values.map { $0 ?? 0 < 0 ? nil : $0 }) }
  }

  func observe() async throws {
    let cell = cell(in: Place.plainTables)
    let found = try await call(Access(needs: cell.place.protection)) { vault in
      switch try await vault.observe(cell.fetch).makeAsyncIterator().next() {
      case .value(let value): return value
      case nil where Task.isCancelled: throw CancellationError()
      case nil: throw CofferError(.closed, "The observation ended.")
      default: throw CofferError(.locked, "The observation says so.")
      }
    }
    if let found { try ledger.observe(found, in: cell) }
  }
}
