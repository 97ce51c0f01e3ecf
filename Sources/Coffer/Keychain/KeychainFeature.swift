import FoundationEssentials

/// The keychain, as the jobs that cover the whole vault see it. Its items are the service's own: they
/// are about no person, and never expire.
struct KeychainFeature: StoredFeature {
  private static let isDeviceOnly: String = "device != x''"

  var tables: [FeatureTable] {
    [
      FeatureTable(KeychainTable.name, definitions: KeychainTable.definitions) { _ in true },
      FeatureTable(InstallMarker.table, definitions: InstallMarker.definitions) { $0 == .main },
      NameIndex.table,
    ]
  }

  func hasExpiringData(on connection: VaultConnection) -> Bool { false }

  func mayHaveExpiredData(at now: Date, on connection: VaultConnection) -> Bool { false }

  func purge(_ pass: PurgePass) -> [PurgeResult] { [] }

  func erase(_ pass: ErasurePass) {}

  func tablesToRewrite(after pass: ErasurePass, on connection: VaultConnection) -> [TableInFile] {
    []
  }

  func inventory(in db: Reader) throws -> [Inventory.Item] {
    try db.transaction.withConnection { connection in
      let table = KeychainTable(connection: connection, deviceKey: nil)
      let label = KeychainTable.label.description
      let open = try Dictionary(grouping: table.select("1"), by: \.home).map { home, rows in
        Inventory.Item(
          collection: label, in: home, count: rows.count, retention: nil,
          exceptions: Set(rows.compactMap(\.item.acceptedRisk)).sorted().map {
            "accept-risk: \($0)"
          })
      }
      let closed = try table.index.closedHomes().map {
        Inventory.Item(collection: label, in: $0, count: nil, retention: nil)
      }
      return (open + closed).sorted { $0.compartment < $1.compartment }
    }
  }

  /// This-device-only items stay behind, and so do their names, unless another item has the same.
  func backupExclusions(on connection: VaultConnection) throws -> BackupExclusions {
    let table = KeychainTable(connection: connection, deviceKey: nil)
    func indexRow(of stored: KeychainTable.Stored) -> [SQLValue] {
      table.index.row(scope: stored.item.service, name: stored.item.account, in: stored.home)
    }
    let items = try table.select(Self.isDeviceOnly)
    let keptNames = try table.select("NOT \(Self.isDeviceOnly)").map(indexRow)
    let names = items.filter { $0.home != .main }.map(indexRow).filter { !keptNames.contains($0) }
    let rows = Set(items.map(\.home)).map {
      BackupExclusions.Rows(table: KeychainTable.name, home: $0, condition: Self.isDeviceOnly)
    }
    let nameRows = names.map {
      BackupExclusions.Rows(
        table: NameIndex.name, home: .main, condition: NameIndex.isRow, values: $0)
    }
    return BackupExclusions(rows: rows + nameRows, keychainItemCount: items.count)
  }

  /// An item is one row, so SQLite's own check covers it.
  func verify(_ pass: VerificationPass) {}

  /// No item names a table.
  func follow(_ change: SchemaChange, on connection: VaultConnection) {}

  /// This-device-only items are also under the device key, which a rotation leaves as it is.
  func renewKeys(on connection: VaultConnection) {}

  func dataNeedingPassphrase(on connection: VaultConnection) throws -> [String] {
    let count = try KeychainTable(connection: connection, deviceKey: nil)
      .select("NOT \(KeychainTable.goesWithPassphrase)").map(\.item).count {
        $0.presence == .passphrase || $0.classification > .consumerGrade && $0.acceptedRisk == nil
      }
    return count == 0 ? [] : ["\(counted(count, "keychain item")) other than plain tokens"]
  }
}
