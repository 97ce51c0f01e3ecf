import Foundation
import TestSupport
import Testing

@testable import Coffer

@Suite struct LockMachineTests {
  @Test func opensWhatTheModelSays() {
    let start = LockMachine(hasDeviceKey: true)
    #expect(start.openClasses == [.none] && start.after(.lock) == start)
    #expect(start.changes(on: .unlock) == [.complete, .completeUnlessOpen, .untilFirstUnlock])
    #expect(start.after(.unlock).changes(on: .lock) == [.complete, .completeUnlessOpen])
    #expect(start.after(.unlock).after(.lock).openClasses == [.none, .untilFirstUnlock])
    #expect(LockMachine(hasDeviceKey: false).openClasses.isEmpty)
    #expect(
      LockMachine.Event.allCases.allSatisfy { start.after(.close).after($0).state == .closed })
  }
}

@Suite struct LockingTests {
  static let shortGrace = Vault.Configuration.with { $0.gracePeriod = .milliseconds(50) }
  static let longGrace = Vault.Configuration.with { $0.gracePeriod = .seconds(3_600) }

  func readable(in vault: Vault) async -> [String] {
    var open: [String] = []
    for table in ["settings", "medicines", "orders", "patients", "cards"] {
      let error = await failure { try await vault.lines("SELECT * FROM \(table)") }
      if error == nil {
        open.append(table)
      } else {
        #expect(error?.code == .locked && error?.table == table)
      }
    }
    return open
  }

  @Test func eachClassOpensAndClosesInItsTurn() async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.device.lock()
    #expect(await readable(in: fixture.vault) == ["settings", "medicines", "orders"])
    try await fixture.restart()
    #expect(await readable(in: fixture.vault) == ["settings"])
    try await fixture.device.unlock()
    #expect(await readable(in: fixture.vault).count == 5)
  }

  @Test(arguments: [
    "SELECT * FROM patients", "SELECT * FROM main.PATIENTS",
    "INSERT INTO patients (name) VALUES ('x')",
    "UPDATE patients SET name = 'x'", "DELETE FROM patients", "SELECT * FROM medication",
    "SELECT (SELECT count(*) FROM patients) FROM settings", "PRAGMA table_info(patients)",
    "SELECT * FROM pragma_table_info('patients')", "PRAGMA index_info(cards_by_patient)",
    "CREATE TABLE IF NOT EXISTS patients (id)", "CREATE TEMP TABLE patients (id)",
    "DROP TABLE IF EXISTS patients", "CREATE INDEX i ON patients (name)", "ANALYZE patients",
    "INSERT INTO orders (patient_id, total_cents) VALUES (1, 1)", "DELETE FROM medicines",
  ])
  func closedDataIsLockedAndNeverMissing(sql: String) async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.lock()
    let error = try #require(await failure { try await fixture.vault.execute(sql) })
    #expect(error.code == .locked && error.compartment?.protection == .complete)
    #expect(error.message.contains(error.table ?? "?") && error.message.contains("sensitive"))
  }

  @Test func writesThatNeedNoClosedTableGoOn() async throws {
    let fixture = try await Fixture.pharmacy()
    await fixture.vault.lock()
    try await fixture.vault.execute(
      """
      INSERT INTO medicines VALUES (2, 'New', 1); UPDATE medicines SET price_cents = 2;
      UPDATE orders SET status = 'ready', patient_id = patient_id; DELETE FROM orders
      """)
    #expect(try await fixture.vault.lines("SELECT price_cents FROM medicines") == ["2", "2"])
    #expect(
      try await fixture.vault.lines("SELECT 1 FROM sqlite_master WHERE name = 'cards'") == ["1"])
  }

  @Test func hooksAndStreamComeInOrder() async throws {
    let fixture = try await Fixture.pharmacy()
    let (vault, log) = (fixture.vault, Recorder<String>())
    let stream = vault.availability(of: .complete)
    @Sendable func note(_ moment: String) async {
      log.add(
        "\(moment) \(await failure { try await vault.execute("UPDATE patients SET phone = '1'") } == nil)"
      )
    }
    vault.onWillClose(.complete) { await note("will") }
    vault.onDidClose(.complete) { await note("did") }
    vault.onDidOpen(.complete) { await note("open") }
    vault.onDidClose(.untilFirstUnlock) { log.add("restart") }
    vault.onDidClose(.complete) { log.add("cancelled") }.cancel()
    await vault.lock()
    await vault.lock()
    try await vault.unlock()
    #expect(log.values == ["will true", "did false", "open true"])
    await vault.close()
    #expect(log.values.contains("restart"))
    #expect(
      await stream.reduce([]) { $0 + [$1] } == [.open, .closing, .closed, .open, .closing, .closed])
  }

  @Test func unlockNotificationCarriesNoAuthority() async throws {
    let fixture = try await Fixture.pharmacy(
      configuration: .with { $0.passphraseProvider = { Passphrase("wrong") } })
    await fixture.device.lock()
    #expect(await failure(fixture.device.unlock)?.code == .wrongPassphrase)
    #expect(fixture.vault.lockState == .locked)
  }

  @Test func lockOvertakesAnUnlockThatWaitsForItsPassphrase() async throws {
    let (asked, answer) = (Signal(), Signal())
    let fixture = try await Fixture.pharmacy(
      configuration: .with {
        $0.passphraseProvider = {
          asked.fire()
          await answer.wait()
          return Passphrase(Fixture.passphraseText)
        }
      })
    await fixture.device.lock()
    let unlock = Task { await failure(fixture.device.unlock) }
    await asked.wait()
    await fixture.device.lock()
    answer.fire()
    #expect(await unlock.value?.code == .locked && fixture.vault.lockState == .locked)
  }

  @Test func notificationCenterLocksUnlocksAndIsTold() async throws {
    let center = NotificationCenter()
    let fixture = try await Fixture.pharmacy(
      configuration: .with { $0.notificationCenter = center })
    let (closed, opened) = (Signal(), Signal())
    let tokens = [
      center.addObserver(of: fixture.vault, for: Vault.DidClose.self) {
        if $0.protection == .complete { closed.fire() }
      },
      center.addObserver(of: fixture.vault, for: Vault.DidOpen.self) {
        if $0.protection == .complete { opened.fire() }
      },
    ]
    try fixture.vault.follow(NotificationLockSource(center: center))
    // Delivered the wrong way round, the older unlock must not undo the newer lock.
    let staleUnlock = NotificationLockSource.DeviceDidUnlock()
    center.post(NotificationLockSource.DeviceDidLock())
    await closed.wait()
    center.post(staleUnlock)
    #expect(!fixture.vault.isAvailable(.complete))
    center.post(NotificationLockSource.DeviceDidUnlock())
    await opened.wait()
    #expect(fixture.vault.isAvailable(.complete))
    for token in tokens { center.removeObserver(token) }
  }

  @Test func runningTransactionMayFinishWithinTheGrace() async throws {
    let fixture = try await Fixture.pharmacy(configuration: Self.longGrace)
    let (vault, started, closing) = (fixture.vault, Signal(), Signal())
    vault.onWillClose(.complete) { closing.fire() }
    let write = Task {
      try await vault.write { db in
        started.fire()
        closing.block()
        try db.execute("UPDATE patients SET name = 'Changed'")
      }
    }
    await started.wait()
    await vault.lock()
    try await write.value
    try await vault.unlock()
    #expect(try await vault.lines("SELECT name FROM patients") == ["Changed"])
  }

  @Test func hungHookCannotHoldUpALockAndASourceCanShortenTheGrace() async throws {
    let fixture = try await Fixture.pharmacy(configuration: Self.longGrace)
    let (hung, release) = (Signal(), Signal())
    fixture.vault.onWillClose(.complete) {
      hung.fire()
      await release.wait()
    }
    let patient = Task { await fixture.vault.lock() }
    await hung.wait()
    await fixture.device.lock(within: .milliseconds(10))
    await patient.value
    #expect(fixture.vault.lockState == .locked)
    release.fire()
  }

  @Test func openCursorThrowsLockedAtItsNextStep() async throws {
    let fixture = try await Fixture.pharmacy(configuration: Self.shortGrace)
    let (vault, started, locked) = (fixture.vault, Signal(), Signal())
    let error = Task {
      await failure {
        try await vault.read { db in
          let cursor = try db.cursor("SELECT * FROM cards UNION ALL SELECT * FROM cards")
          _ = try cursor.next()
          started.fire()
          locked.block()
          _ = try cursor.next()
        }
      }
    }
    await started.wait()
    await vault.lock()
    locked.fire()
    #expect(await error.value.map { [$0.code.description, $0.table] } == ["locked", "cards"])
    await vault.close()
    #expect(await failure { try await vault.lines("SELECT 1") }?.code == .closed)
    #expect(
      try FileSystem.list(vault.path).filter { $0.hasSuffix("-wal") }.hasOnly {
        try contents(fixture.file($0)).isEmpty
      })
  }

  @Test(arguments: [false, true])
  func stuckWriteIsRolledBackAndFreesTheWriter(isInsideSQLite: Bool) async throws {
    let fixture = try await Fixture.pharmacy(configuration: Self.shortGrace)
    let (vault, started, release) = (fixture.vault, Signal(), Signal())
    let error = Task {
      await failure {
        try await vault.write { db in
          try db.execute("UPDATE settings SET value = 'lost'; UPDATE patients SET name = 'lost'")
          started.fire()
          if isInsideSQLite { try db.execute(endlessQuery) } else { release.block() }
        }
      }
    }
    await started.wait()
    await vault.lock()
    try await vault.execute("UPDATE settings SET value = value || '!'")
    release.fire()
    #expect(await error.value?.code == .locked)
    try await vault.unlock()
    #expect(
      try await vault.lines("SELECT value, patients.name FROM settings, patients") == [
        "en!|Test Patient"
      ])
  }

  @Test func writeThatTouchesNothingClosingGoesOn() async throws {
    let fixture = try await Fixture.pharmacy(configuration: Self.shortGrace)
    let (vault, started, locked) = (fixture.vault, Signal(), Signal())
    let refusal = Task {
      try await vault.write { db in
        try db.execute("INSERT INTO medicines VALUES (2, 'Before', 1)")
        let cursor = try db.cursor(Int.self, "SELECT id FROM medicines WHERE id < 3")
        _ = try cursor.next()
        started.fire()
        locked.block()
        #expect(try cursor.next() == 2)
        try db.execute(
          "INSERT INTO medicines VALUES (3, 'After', 1); UPDATE settings SET value = 'de'")
        return failureNow { try db.fetchAll("SELECT * FROM patients") }?.code
      }
    }
    await started.wait()
    await vault.lock()
    locked.fire()
    #expect(try await refusal.value == .locked)
    #expect(try await vault.lines("SELECT count(*), value FROM medicines, settings") == ["3|de"])
  }

  @Test func readThatTouchesNothingClosingGoesOn() async throws {
    let fixture = try await Fixture.pharmacy(configuration: Self.shortGrace)
    let (vault, started, locked) = (fixture.vault, Signal(), Signal())
    let seen = Task {
      try await vault.read { db in
        _ = try db.fetchAll("SELECT * FROM medicines")
        started.fire()
        locked.block()
        let refusal = failureNow { try db.fetchAll("SELECT * FROM patients") }
        return [refusal?.table, try db.fetchOne(String.self, "SELECT value FROM settings")]
      }
    }
    await started.wait()
    try await vault.execute("UPDATE patients SET name = 'x'; UPDATE settings SET value = 'de'")
    await vault.lock()
    locked.fire()
    #expect(try await seen.value == ["patients", "en"])
  }

  @Test func workThroughManyLockCyclesStaysConsistent() async throws {
    let fixture = try await Fixture(
      schema: ThreeClasses.schema, configuration: .with { $0.gracePeriod = .milliseconds(2) })
    let (vault, done, commits) = (fixture.vault, Signal(), Recorder<Int>())
    try await withThrowingDiscardingTaskGroup { group in
      for worker in 0..<8 {
        group.addTask {
          while !done.isFired {
            let error = await failure {
              guard worker >= 2 else {
                return commits.add(
                  try await vault.write {
                    try ThreeClasses.addToAll($0)
                    return 1
                  })
              }
              let counts = try await vault.read { db in
                try ["low", "high"].shuffled().map {
                  try db.fetchOne(Int.self, "SELECT count(*) FROM \(name: $0)")
                }
              }
              #expect(counts[0] == counts[1])
            }
            #expect(error == nil || error?.code == .locked, "\(error?.message ?? "")")
          }
        }
      }
      defer { done.fire() }
      for _ in 0..<25 {
        await vault.lock()
        try await vault.unlock()
        _ = await failure { try await vault.lines("SELECT * FROM high") }
      }
    }
    let count = commits.values.count
    #expect(try await vault.lines(ThreeClasses.counts) == ["\(count)|\(count)|\(count)"])
  }
}
