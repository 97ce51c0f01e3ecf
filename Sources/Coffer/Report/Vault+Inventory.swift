import FoundationEssentials

extension Vault {
  /// Lists every table and collection with its rules. It works while locked, without the counts of
  /// what is closed.
  public func inventory() async throws -> Inventory {
    let items = try await scheduler.run(.read, countsAsActivity: false) { transaction in
      let (catalog, open) = try transaction.withConnection { ($0.schema.catalog, $0.attached) }
      let taker = InventoryTaker(db: Reader(transaction), catalog: catalog, open: open)
      return try catalog.tables.map(taker.item)
        + RecordTable.homes(in: catalog).flatMap(taker.collections) + taker.filesAndKeychain()
    }
    let warnings = keyring.concerns(in: store.layout.directory).filter {
      $0.check != .loosePermissions
    }
    return Inventory(
      time: configuration.now(),
      items: items.sorted {
        ($1.compartment.classification, $0.name.folded) < (
          $0.compartment.classification, $1.name.folded
        )
      },
      warnings: warnings.map(\.description))
  }
}

private struct InventoryTaker {
  private static let keptForever: String = "Highly sensitive data is kept forever."

  let db: Reader
  let catalog: Catalog
  let open: [Compartment]

  func item(for table: TablePolicy) throws -> Inventory.Item {
    let classification = table.compartment.classification
    var warnings = SchemaRules.warnings(about: table)
    if classification == .highlySensitive, table.retention == .forever {
      warnings.append(Self.keptForever)
    }
    var count: Int?
    do {
      count = try db.runInternal("SELECT count(*) FROM \(table.name.quoted)")[0].decode(Int.self)
    } catch let error as CofferError where [.locked, .sql, .damaged].contains(error.code) {
      if error.code != .locked { warnings.append("Its rows cannot be counted. \(error.message)") }
    }
    let triggers = catalog.objects.filter { $0.type == .trigger && $0.table == table.name }
      .compactMap { trigger in
        catalog.declassifiedTriggers[trigger.name.description.folded].map {
          "declassify in trigger \(trigger.name): \($0)"
        }
      }
    return Inventory.Item(
      name: table.name.description, isCollection: false, compartment: table.compartment,
      retention: table.retention?.description, rowCount: count,
      subjects: table.subjects.map { subject in
        "\(subject.column)\(subject.table.map { " of \($0)" } ?? "")"
      },
      exceptions: table.exceptions.map { "allow \($0)" } + triggers
        + [table.acceptedRisk].compactMap { $0.map { "accept-risk: \($0)" } }, warnings: warnings)
  }

  func filesAndKeychain() throws -> [Inventory.Item] {
    func item(
      _ label: Name, _ home: Compartment, count: Int?, retention: String?, risks: [String] = []
    ) -> Inventory.Item {
      Inventory.Item(
        name: label.description, isCollection: true, compartment: home, retention: retention,
        rowCount: count, subjects: [],
        exceptions: Set(risks).sorted().map { "accept-risk: \($0)" },
        warnings: home.classification == .highlySensitive && retention == "forever"
          ? [Self.keptForever] : [])
    }
    return try db.transaction.withConnection { connection in
      let files = FileTable(connection)
      let keychain = KeychainTable(connection: connection, deviceKey: nil)
      var items = try Dictionary(
        grouping: files.select("name NOT NULL").map(\.file), by: \.compartment
      ).map { home, files in
        item(
          FileTable.label, home, count: files.count,
          retention: files.contains { $0.expiry == nil } ? "forever" : "per file")
      }
      items += try Dictionary(grouping: keychain.select("1"), by: \.home).map { home, rows in
        item(
          KeychainTable.label, home, count: rows.count, retention: nil,
          risks: rows.compactMap(\.item.acceptedRisk))
      }
      items += try files.index.closedHomes().map {
        item(FileTable.label, $0, count: nil, retention: "per file")
      }
      items += try keychain.index.closedHomes().map {
        item(KeychainTable.label, $0, count: nil, retention: nil)
      }
      return items.sorted { $0.compartment < $1.compartment }
    }
  }

  func collections(in home: Compartment) throws -> [Inventory.Item] {
    func item(_ name: String, count: Int?, expiring: Int?) -> Inventory.Item {
      let keepsSome = home.classification == .highlySensitive && count ?? 0 > expiring ?? 0
      return Inventory.Item(
        name: name, isCollection: true, compartment: home,
        retention: expiring.map { $0 == 0 ? "forever" : "per record (\($0) will expire)" }
          ?? "per record",
        rowCount: count, subjects: [], exceptions: [], warnings: keepsSome ? [Self.keptForever] : []
      )
    }
    guard open.contains(home) else {
      return catalog.collections.filter { $1.contains(home) }.map {
        item($0.key, count: nil, expiring: nil)
      }
    }
    return try db.runInternal(
      "SELECT collection, count(*) AS n, count(expiry) AS expiring FROM \(home.qualify(RecordTable.name)) GROUP BY 1"
    ).map {
      try item($0.decode("collection"), count: $0.decode("n"), expiring: $0.decode("expiring"))
    }
  }
}
