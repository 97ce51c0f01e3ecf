import CFaults
import CofferTesting
import Foundation
import Glibc
import TestSupport

/// Work on three tables, `low`, `middle` and `high`, each in another class. Every commit adds the
/// same number to all three, and prints it once it is acknowledged.
enum CrashScenario: String {
  case commit
  /// The commit is larger than the page cache.
  case spill
  /// First a transaction spills and rolls back, which restarts a log that was fully checkpointed.
  case rolledBackSpill
  /// Each commit first spills, writes over what it spilled, and undoes that to a savepoint.
  case undoneSpill
  /// Commits, and dies without closing, so that the logs stay.
  case leaveLogs
  /// Opening alone, which recovers from an earlier crash.
  case recover
  /// Opening, and a write that does nothing of its own.
  case firstWrite
  /// A commit to one file, which needs no intent record.
  case oneFile
  case erase
  /// An update that moves a record to a higher class.
  case moveRecord
  /// A row, a token and a file in one write, which has to make a file for them.
  case tokenAndRow
  case changePassphrase
  case migrate
  /// An unlock that applies the configuration's migrations.
  case upgrade
  case create
  case importDatabase
  /// Several writers that share their syncs, each with a number of its own in `middle` alone.
  case groupCommit
  case rotate
  /// Two sealed appends to the table `log`, and the unlock that merges them.
  case appendAndMerge
  case restore
  /// With the file `ledger`.
  case restoreWithErasures
  /// With the device key alone.
  case backUp
  /// While a vault that is open commits, before the switch and after it.
  case compact
  case salvage
  /// An unlock with a new device key, which rewrites the keybag.
  case enrol
  /// Two vaults take turns to commit so much that each hand-over empties the logs.
  case handOver

  private struct Abandoned: Error {}

  func run(_ child: Child) async throws {
    if [.recover, .firstWrite, .create, .enrol, .upgrade].contains(self) {
      return await runFromTheStart(child)
    }
    if self == .appendAndMerge { return try await appendAndMerge(child) }
    if [.restore, .restoreWithErasures, .backUp, .salvage].contains(self) {
      return await runWithNoVault(child)
    }
    let vault = try await child.open()
    switch self {
    case .leaveLogs:
      try await commit(to: vault)
      kill(getpid(), SIGKILL)
    case .rolledBackSpill:
      try await commit(to: vault)
      _ = try? await vault.write { db in
        try Self.addNumber(in: db, padding: 60_000)
        throw Abandoned()
      }
    default:
      // So that the logs have a commit to keep when they are cut back.
      if [.commit, .spill, .undoneSpill].contains(self) { try await commit(to: vault) }
      if self == .handOver { try await commit(to: vault, padding: 420_000) }
    }
    child.arm()
    await attempt {
      switch self {
      case .migrate: try await vault.migrate(from: child.directory + "/Schemas")
      case .rotate: try await vault.rotateKeys(with: Passphrase(Fixture.passphraseText))
      case .compact: try await compact(vault)
      case .groupCommit: return await commitInAGroup(to: vault)
      case .handOver:
        let other = try await child.open()
        for vault in [other, vault] { try await commit(to: vault, padding: 420_000) }
        return await other.close()
      case .oneFile:
        try await vault.write { try $0.execute("UPDATE middle SET padding = 'changed'") }
      case .changePassphrase:
        try await vault.changePassphrase(
          from: Passphrase(Fixture.passphraseText), to: Passphrase(Fixture.passphraseText + " anew")
        )
      case .erase: try await vault.erase(Subject(table: "middle", key: 1))
      case .moveRecord: try await vault.records.put(["email": "x"], in: "notes", id: "n")
      case .tokenAndRow:
        try await vault.write { db in
          try db.execute("INSERT INTO low (n) VALUES (77)")
          try db.keychain.set(
            Data("t"),
            as: KeychainItem(
              service: "s", account: "a", kind: .token, accessibility: .afterFirstUnlock))
          try db.files.put(
            Data("f"), as: "f", options: FileOptions(.sensitive, protection: .completeUnlessOpen))
        }
      case .importDatabase:
        try await vault.importDatabase(
          at: child.directory + "/source.db",
          options: ImportOptions(
            classifications: ["people": .sensitive], defaultClassification: .consumerGrade))
      default: return try await commit(to: vault, padding: self == .spill ? 45_000 : 10)
      }
      say("acknowledged")
    }
    // After a failure, the same process must be able to go on.
    if faults_have_happened() {
      faults_mend()
      if ![.oneFile, .erase, .groupCommit, .tokenAndRow].contains(self) {
        try await commit(to: vault)
      }
    }
    await vault.close()
  }

  /// The first holds the writer's turn until the others stand behind it.
  private func commitInAGroup(to vault: Vault) async {
    await withDiscardingTaskGroup { group in
      for number in 100..<108 {
        group.addTask {
          do {
            try await vault.write { db in
              if number == 100 { pause(for: .milliseconds(20)) }
              try db.execute(
                "INSERT INTO \(name: number == 104 ? "low" : "middle") (n) VALUES (\(number))")
            }
            say("kept \(number)")
          } catch {
            say("lost \(number)")
          }
        }
      }
    }
  }

  private func appendAndMerge(_ child: Child) async throws {
    let vault = try await Vault.open(
      at: child.directory + "/vault", unlockingWith: nil, configuration: child.configuration)
    child.arm()
    for number in 1...2 {
      await attempt {
        try await vault.append(["n": number], to: "log")
        say("kept \(number)")
      }
    }
    await attempt { try await vault.unlock(Passphrase(Fixture.passphraseText)) }
    await vault.close()
  }

  private func runWithNoVault(_ child: Child) async {
    let (vault, backup) = (child.directory + "/vault", child.directory + "/backup")
    let passphrase = Passphrase(Fixture.passphraseText)
    var configuration = child.configuration
    configuration.onNotice = { _ in }
    child.arm()
    await attempt {
      switch self {
      case .restore: try await Vault.restore(from: backup, to: vault, passphrase: passphrase)
      case .restoreWithErasures:
        try await Vault.restore(
          from: backup, to: vault, repeating: ErasureLedger(path: child.directory + "/ledger"),
          configuration: configuration
        ) { passphrase }
      case .backUp:
        try await Vault.backUp(at: vault, to: backup, passphrase: nil, configuration: configuration)
      default:
        _ = try await Vault.salvage(
          at: vault, to: child.directory + "/saved/vault", passphrase: passphrase,
          configuration: configuration)
      }
      say("acknowledged")
    }
  }

  private func compact(_ vault: Vault) async throws {
    try await vault.compact { progress in
      guard progress.step.hasPrefix("Checking the new sensitive.complete"),
        let number = try? vault.write({ try Self.addNumber(in: $0, padding: 10) })
      else { return }
      say("committed \(number)")
    }
    try await commit(to: vault)
  }

  private func runFromTheStart(_ child: Child) async {
    child.arm()
    await attempt {
      let vault =
        self == .create
        ? try await Vault.create(
          at: child.directory + "/vault", passphrase: Passphrase(Fixture.passphraseText),
          cost: .test,
          configuration: child.configuration) : try await child.open()
      if self == .firstWrite { try await vault.write { _ in } }
      say("acknowledged")
      await vault.close()
    }
  }

  private func attempt(_ body: () async throws -> Void) async {
    do { try await body() } catch {
      say("failed \((error as? CofferError)?.code.description ?? "?")")
    }
  }

  private func commit(to vault: Vault, padding: Int = 10) async throws {
    let number = try await vault.write { db in
      if self == .undoneSpill { try Self.spillAndUndo(in: db) }
      return try Self.addNumber(in: db, padding: padding)
    }
    say("committed \(number)")
    // This also warms a reader, whose cache must show nothing of a later commit that fails.
    let counts = try await vault.fetchAll(
      Int.self,
      "SELECT count(*) FROM low UNION SELECT count(*) FROM middle UNION SELECT count(*) FROM high")
    if self == .commit || self == .spill, counts != [number] {
      say("failed to read \(number): \(counts)")
    }
  }

  private static func spillAndUndo(in db: Writer) throws {
    do {
      try db.savepoint {
        for number in 100..<140 {
          try db.execute("INSERT INTO middle (n, padding) VALUES (\(number), randomblob(3000))")
        }
        try db.execute("UPDATE middle SET padding = randomblob(3000) WHERE n >= 110")
        throw Abandoned()
      }
    } catch is Abandoned {}
  }

  @discardableResult
  private static func addNumber(in db: Writer, padding: Int) throws -> Int {
    let number = try (db.fetchOne(Int.self, "SELECT max(n) FROM low") ?? 0) + 1
    for table in ["low", "middle", "high"] {
      try db.execute(
        "INSERT INTO \(name: table) (n, padding) VALUES (\(number), randomblob(\(padding)))")
    }
    return number
  }
}
