import Coffer
import FoundationEssentials

/// The operations that `Growth` times. One that is named "each" is done once for every item.
extension Growth {
  func survey(_ dimension: Dimension) async throws {
    let bench = try await BenchVault(schema: schema(for: dimension))
    switch dimension {
    case .rows: try await surveyRows(bench)
    case .tables: try await surveyTables(bench)
    case .migrations: try await surveyMigrations(bench.vault)
    case .columns: try await surveyColumns(bench)
    case .records: try await surveyRecords(bench)
    case .files: try await surveyFiles(bench.vault)
    case .keychainItems: try await surveyKeychain(bench.vault)
    case .appends: try await surveyAppends(bench.vault)
    case .observers: try await surveyObservers(bench)
    }
    await bench.vault.close()
  }

  private var columnNames: [String] { (0..<size).map { "measurement_\($0)" } }

  private func schema(for dimension: Dimension) -> String {
    switch dimension {
    case .tables, .migrations: ""
    case .columns:
      BenchVault.table(
        "wide (id INTEGER PRIMARY KEY, \(columnNames.map { $0 + " TEXT" }.joined(separator: ", ")))",
        "class consumer-grade")
    case .appends:
      BenchVault.table("readings (n INTEGER)", "class sensitive", "protection complete-unless-open")
    case .rows, .records, .files, .keychainItems, .observers: BenchVault.clinic
    }
  }

  private func surveyWholeVault(_ bench: BenchVault) async throws {
    let vault = bench.vault
    try await time("lock and unlock") { try await relock(vault) }
    try await time("status") { try await vault.status() }
    try await time("inventory") { try await vault.inventory() }
    try await time("purge, nothing due") { try await vault.purge() }
    try await time("backup") { try await vault.backUp(to: bench.path("backup")) }
    try await time("restore") {
      try await Vault.restore(
        from: bench.path("backup"), to: bench.path("restored"), passphrase: BenchVault.passphrase,
        configuration: bench.configuration)
    }
    try await time("verify") { try await vault.verify(with: BenchVault.passphrase) }
    try await time("rotate") { try await vault.rotateKeys(with: BenchVault.passphrase) }
    try await time("export a database") {
      try await vault.export(
        to: bench.path("all.db"), options: ExportOptions(allowsPlaintext: true))
    }
    let other = try await BenchVault()
    try await time("import a database") {
      try await other.vault.importDatabase(
        at: bench.path("all.db"), options: ImportOptions(defaultClassification: .sensitive))
    }
    await other.vault.close()
  }

  private func relock(_ vault: Vault) async throws {
    await vault.lock()
    try await vault.unlock(BenchVault.passphrase)
  }

  private func surveyText(of table: String, _ bench: BenchVault) async throws {
    let path = bench.path("rows.csv")
    try await time("export CSV") {
      try await bench.vault.export(
        to: path, options: ExportOptions(tables: [table], allowsPlaintext: true))
    }
    try await time("import CSV") {
      try await bench.vault.importRows(
        from: path, into: "copy", options: ImportOptions(defaultClassification: .sensitive))
    }
  }

  private func surveyRows(_ bench: BenchVault) async throws {
    let vault = bench.vault
    try await time("insert") { try await bench.addVisits(size) }
    try await time("fetch all") { try await vault.read { try $0.fetchAll("SELECT * FROM visits") } }
    try await time("update all") { try await bench.execute("UPDATE visits SET note = upper(note)") }
    try await surveyWholeVault(bench)
    try await surveyText(of: "visits", bench)
    try await time("erase a person") { try await vault.erase(Subject(table: "people", key: 1)) }
    try await bench.execute("UPDATE visits SET at = '2001-01-01'")
    try await time("purge all, an index out of order") { try await vault.purge() }
    try await bench.addVisits(size, daysAgo: 60)
    try await bench.execute("UPDATE visits SET code = printf('%016d', id)")
    try await time("purge all") { try await vault.purge() }
  }

  /// Nine in ten refer to the table before them, which is in another file.
  private func surveyTables(_ bench: BenchVault) async throws {
    let vault = bench.vault
    var files = [
      "1_tables.sql": (0..<size).map { number in
        BenchVault.table(
          "t\(number) (id INTEGER PRIMARY KEY, a TEXT\(number % 10 == 0 ? "" : ", parent INTEGER REFERENCES t\(number - 1)"))",
          number % 2 == 0 ? "class sensitive" : "class consumer-grade")
      }.joined()
    ]
    try await time("create") { try await vault.migrate(Migrations(embedding: files)) }
    try await relock(vault)
    try await time("first write") { try await bench.execute("INSERT INTO t0 (a) VALUES ('x')") }
    try await time("write each") {
      for number in 0..<size { try await bench.execute("INSERT INTO t\(number) (a) VALUES ('x')") }
    }
    try await relock(vault)
    try await time("first cursor in a write") {
      try await vault.write { try $0.cursor("SELECT * FROM t0").next() }
    }
    files["2_column.sql"] = "ALTER TABLE t0 ADD b TEXT;"
    try await time("add a column") { try await vault.migrate(Migrations(embedding: files)) }
    try await time("schema") { try await vault.schema() }
    try await time("erase a person") { try await vault.erase(Subject(table: "t0", key: 1)) }
    try await surveyWholeVault(bench)
  }

  /// One in five makes a table, and the others add a column.
  private func surveyMigrations(_ vault: Vault) async throws {
    let steps = (0..<size).map { step in
      let table = "t\(step / 5)"
      let (up, down) =
        step % 5 == 0
        ? (
          BenchVault.table(
            "\(table) (id INTEGER PRIMARY KEY)",
            step % 2 == 0 ? "class sensitive" : "class consumer-grade"), "DROP TABLE \(table);"
        )
        : ("ALTER TABLE \(table) ADD c\(step) TEXT;", "ALTER TABLE \(table) DROP c\(step);")
      return ("\(step + 1)_step.sql", "-- migrate:up\n\(up)\n-- migrate:down\n\(down)")
    }
    let migrations = Migrations(embedding: Dictionary(uniqueKeysWithValues: steps))
    try await time("migrate") { try await vault.migrate(migrations) }
    try await time("migrate, none pending") { try await vault.migrate(migrations) }
    try await time("roll back") { try await vault.rollBack(migrations, to: "0") }
  }

  private func surveyColumns(_ bench: BenchVault) async throws {
    let vault = bench.vault
    let rows = (1...100).map { id in
      Dictionary(uniqueKeysWithValues: columnNames.map { ($0, "hello") } + [("id", "\(id)")])
    }
    try await time("insert 100") {
      try await vault.write { db in for row in rows { try db.insert(row, into: "wide") } }
    }
    try await time("update 100") {
      try await vault.write { db in for row in rows { try db.update(row, in: "wide") } }
    }
    try await time("upsert 100") {
      try await vault.write { db in for row in rows { try db.upsert(row, into: "wide") } }
    }
    try await time("fetch 100") {
      try await vault.read { try $0.fetchAll([String: String].self, "SELECT * FROM wide") }
    }
    try await surveyText(of: "wide", bench)
  }

  private func surveyRecords(_ bench: BenchVault) async throws {
    let records = bench.vault.records
    let lines = (0..<size).map { "{\"id\":\"r\($0)\",\"colour\":\"red\"}\n" }.joined()
    try FileSystem.replace(bench.path("in.jsonl"), with: Array(lines.utf8))
    try await time("import") {
      try await bench.vault.importRecords(
        from: bench.path("in.jsonl"), into: "notes", idField: "id")
    }
    try await time("get each") {
      for number in 0..<size { _ = try await records.get(id: "r\(number)", in: "notes") }
    }
    try await time("list") { try await records.list("notes") }
    try await time("put 100") {
      for number in 0..<100 { try await records.put(["n": number], in: "notes") }
    }
    try await time("raise one's class") {
      try await records.put(["email": "a@example.org"], in: "notes", id: "r0")
    }
    try await time("delete 100") {
      for number in 0..<100 { try await records.delete(id: "r\(number)", in: "notes") }
    }
    var options = ExportOptions(allowsPlaintext: true)
    options.collection = "notes"
    try await time("export") {
      try await bench.vault.export(to: bench.path("out.jsonl"), options: options)
    }
    try await time("erase a person") {
      try await bench.vault.erase(Subject(table: "people", key: 1))
    }
  }

  private func surveyFiles(_ vault: Vault) async throws {
    let names = (0..<size).map { "scan-\($0)" }
    let contents = Data(repeating: 97, count: 10_000)
    try await time("put each") {
      for name in names {
        try await vault.files.put(contents, as: name, options: FileOptions(.sensitive))
      }
    }
    try await time("get each") { for name in names { _ = try await vault.files.get(name) } }
    try await time("list") { try await vault.files.list() }
    try await time("delete each") { for name in names { _ = try await vault.files.delete(name) } }
  }

  private func surveyKeychain(_ vault: Vault) async throws {
    let items = (0..<size).map { BenchVault.token(account: "till-\($0)") }
    let keychain = vault.keychain
    try await time("set each") { for item in items { try await keychain.set(Data([1]), as: item) } }
    try await time("get each") {
      for item in items { _ = try await keychain.get(service: item.service, account: item.account) }
    }
    try await time("list") { try await keychain.items() }
    try await time("delete each") {
      for item in items { try await keychain.delete(service: item.service, account: item.account) }
    }
  }

  private func surveyAppends(_ vault: Vault) async throws {
    await vault.lock()
    try await time("append, ten at a time") {
      for start in stride(from: 0, to: size, by: 10) {
        try await vault.append(contentsOf: (start..<start + 10).map { ["n": $0] }, to: "readings")
      }
    }
    try await time("status") { try await vault.status() }
    try await time("merge") { try await vault.unlock(BenchVault.passphrase) }
  }

  private func surveyObservers(_ bench: BenchVault) async throws {
    var streams: [QueryObservation<Int?>.Iterator] = []
    try await time("start each") {
      for _ in 0..<size {
        streams.append(
          bench.vault.observe { try $0.fetchOne(Int.self, "SELECT count(*) FROM beats") }
            .makeAsyncIterator())
        _ = try await streams[streams.count - 1].next()
      }
    }
    try await time("100 writes to another table") {
      for _ in 0..<100 { try await bench.execute("INSERT INTO prices VALUES ('a', 1)") }
    }
    try await time("a write that reaches each") {
      try await bench.execute("INSERT INTO beats (at) VALUES (1)")
      for index in streams.indices { _ = try await streams[index].next() }
    }
  }
}
