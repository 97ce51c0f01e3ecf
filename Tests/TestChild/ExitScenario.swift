import CFaults
import CofferTesting
import Glibc

/// Ends the process, with its vault open, in the middle of some work.
enum ExitScenario: String, CaseIterable {
  case exitWhileWriting, exitWhileReading, exitWhileComputing, exitWhileRotating, exitWhileLocking
  case returnWhileWriting, exitInsideAWrite, exitHandlerWrites

  private static let openVault = Monitor<Vault?>(nil)

  func run(_ child: Child) async throws {
    // Whatever still runs then has no cryptography, and time to find out.
    faults_linger_at_exit()
    atexit {
      try! ExitScenario.openVault.read { $0 }?.write {
        try $0.execute("UPDATE low SET padding = NULL")
      }
    }
    let vault = try await child.open()
    if self == .exitHandlerWrites { Self.openVault.update { $0 = vault } }
    let rounds = Monitor(0)
    Task.detached {
      for round in 1... {
        try await step(round, on: vault) { rounds.update { $0 += 1 } }
      }
    }
    await WorkerPool().perform {
      rounds.update(when: { $0 >= (self == .exitWhileComputing ? 1 : 3) }) { _ in }
    }
    usleep(.random(in: 0...5_000))
    if self != .returnWhileWriting { exit(0) }
  }

  private func step(_ round: Int, on vault: Vault, didBegin: @escaping @Sendable () -> Void)
    async throws
  {
    let passphrase = Passphrase(Fixture.passphraseText)
    try await vault.write { db in
      for table in ["low", "middle", "high"] {
        try db.execute("INSERT INTO \(name: table) (padding) VALUES (randomblob(200000))")
      }
      if self == .exitInsideAWrite, round == 2 { exit(0) }
    }
    say("committed \(round)")
    didBegin()
    switch self {
    case .exitWhileReading where round == 3:
      while true { _ = try await vault.read { try $0.fetchAll("SELECT hex(padding) FROM high") } }
    case .exitWhileComputing:
      _ = try await vault.read {
        try $0.fetchAll(
          "WITH RECURSIVE r AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT count(*) FROM r")
      }
    case .exitWhileRotating where round == 3:
      while true { try await vault.rotateKeys(with: passphrase) }
    case .exitWhileLocking where round == 3:
      while true {
        await vault.lock()
        try await vault.unlock(passphrase)
      }
    default: break
    }
  }
}
