import FoundationEssentials

/// The sealed appends that wait for an unlock.
///
/// They are rows of the file that is always open. So an append is an ordinary commit, and a merge,
/// which inserts there and deletes here, is one atomic commit: it happens exactly once.
struct AppendQueue {
  struct Box {
    let position: Int64
    let home: Compartment?
    let table: Name
    let bytes: [UInt8]
  }

  static let name: Name = Name(Name.reservedPrefix + "appends")
  /// In each `complete-unless-open` file, the seed of its key pair.
  static let keyTable: Name = Name(Name.reservedPrefix + "append_key")

  /// A position counts the bytes up to the end of its box, so the queue's size takes no scan.
  static let definitions: [String] = [
    """
    CREATE TABLE \(name) (position INTEGER PRIMARY KEY, home INTEGER NOT NULL, tbl TEXT NOT NULL, \
    count INTEGER NOT NULL, box BLOB NOT NULL)
    """
  ]

  private let connection: VaultConnection
  private let table: String = Compartment.main.qualify(name)

  init(_ connection: VaultConnection) { self.connection = connection }

  static func createKey(on connection: Connection) throws {
    try connection.run("CREATE TABLE \(keyTable) (seed BLOB NOT NULL)")
    try AppendKey.newSeed().withBytes {
      try connection.prepare("INSERT INTO \(keyTable) VALUES (?)").run([], blob: $0)
    }
  }

  /// The attached compartments that take sealed appends.
  var openHomes: [Compartment] {
    connection.attached.filter { $0.protection == .completeUnlessOpen }
  }

  func key(of home: Compartment) throws -> AppendKey {
    let seeds = try connection.runInternal("SELECT seed FROM \(home.qualify(Self.keyTable))") {
      try $0.blobs { SecretBytes(copying: $0) }
    }
    guard let seed = seeds.first else {
      throw CofferError.damaged(home, "has lost its key for appends")
    }
    return try AppendKey(seed: seed)
  }

  /// The queue must be empty: nothing opens the boxes of the old keys afterwards.
  func renewKeys() throws {
    guard try counts().isEmpty else {
      throw CofferError(.busy, "Sealed appends are still waiting.", hint: "Try again.")
    }
    for home in openHomes {
      try connection.runInternal("UPDATE \(home.qualify(Self.keyTable)) SET seed = ?") {
        statement in
        try AppendKey.newSeed().withBytes { try statement.run([], blob: $0) }
      }
    }
  }

  func publicKeys(of listed: [Compartment]) throws -> [String: Data] {
    try Dictionary(
      uniqueKeysWithValues: openHomes.filter(listed.contains).map {
        ($0.fileName, Data(try key(of: $0).publicKey))
      })
  }

  func add(_ rows: [RecordSQL.Fields], to policy: TablePolicy, settings: EngineSettings) throws {
    let publicKey = connection.schema.catalog.appendKeys[policy.compartment.fileName] ?? Data()
    let time = Int64(exactly: settings.now().timeIntervalSince1970.rounded(.down)) ?? 0
    let box = try AppendKey.seal(
      AppendBatch.encode(rows, of: policy.name, at: time), to: Array(publicKey))
    let bounds = try connection.runInternal(
      """
      SELECT (SELECT position - length(box) FROM \(table) ORDER BY position LIMIT 1), (SELECT max(position) FROM \(table))
      """)[0].values.map { Int(sqlValue: $0) ?? 0 }
    let end = bounds[1] &+ box.count
    guard (0...settings.pendingAppendLimit).contains(end &- bounds[0]) else {
      throw CofferError(
        .tooLarge,
        "The appends that wait for an unlock have reached their limit of \(settings.pendingAppendLimit) bytes.",
        hint: "Unlock the vault, so that they join their tables.", table: policy.name.description,
        compartment: policy.compartment)
    }
    try connection.runInternal(
      "INSERT INTO \(table) VALUES (?, ?, ?, ?, ?)",
      [
        end.sqlValue, policy.compartment.code.sqlValue, .text(policy.name.description),
        rows.count.sqlValue, .blob(box),
      ])
    connection.hasQueuedRows = true
    connection.countForAudit(.write, of: policy.name, in: policy.compartment)
  }

  /// The oldest box whose compartment is open, or is none that takes appends.
  func next() throws -> Box? {
    let closed = connection.schema.catalog.compartments.filter {
      $0.protection == .completeUnlessOpen && !connection.attached.contains($0)
    }
    return try connection.runInternal(
      """
      SELECT position, CAST(home AS INTEGER) AS home, CAST(tbl AS TEXT) AS tbl, CAST(box AS BLOB) AS box FROM \(table) \
      WHERE home NOT IN (\(closed.map { String($0.code) }.joined(separator: ", "))) ORDER BY position LIMIT 1
      """
    ).first.map { row in
      let code = try UInt8(exactly: row.decode("home") as Int)
      return try Box(
        position: row.decode("position"), home: openHomes.first { $0.code == code },
        table: Name(row.decode("tbl")), bytes: Array(row.decode("box") as Data))
    }
  }

  func remove(_ box: Box) throws {
    try connection.runInternal("DELETE FROM \(table) WHERE position = ?", [.integer(box.position)])
  }

  /// How many rows wait for each table.
  func counts() throws -> [Name: Int] {
    try connection.runInternal(
      "SELECT CAST(tbl AS TEXT) AS tbl, total(count) AS n FROM \(table) GROUP BY 1"
    ).reduce(into: [:]) {
      $0[Name(try $1.decode("tbl"))] = Int(exactly: try $1.decode("n") as Double) ?? 0
    }
  }
}
