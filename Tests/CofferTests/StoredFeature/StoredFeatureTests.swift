import TestSupport
import Testing

@testable import Coffer

@Suite struct StoredFeatureTests {
  @Test func eachTableInAFileIsAFeaturesAndNoSQLReachesIt() async throws {
    let fixture = try await Fixture(schema: heldSchema)
    let declared = Vault.storedFeatures.flatMap(\.tables)
    let stored = try await fixture.vault.scheduler.run(.read) { transaction in
      try transaction.withConnection { connection in
        try connection.attached.map { home in
          let query =
            "SELECT name FROM \(home.schemaName).sqlite_schema WHERE type = 'table' AND name GLOB '_coffer_*'"
          return (home, Set(try connection.runInternal(query).map(\.line)))
        }
      }
    }
    #expect(Set(stored.map(\.0.protection)) == Set(ProtectionClass.allCases))
    for (home, names) in stored {
      let expected = declared.filter { $0.isIn(home) }.map(\.name) + [CompartmentFile.identityTable]
      #expect(names == Set(expected.map(\.description)))
    }
    for table in declared {
      for sql in ["SELECT * FROM \(table.name)", "DELETE FROM \(table.name)"] {
        #expect(await failure { try await fixture.vault.execute(sql) }?.code == .refused)
      }
    }
  }
}
