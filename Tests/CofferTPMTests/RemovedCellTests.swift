import Foundation
import TestSupport
import Testing

@testable import CofferKeys

/// A request is several commands. Between any two, another process may unbind or wipe the vault, and so remove its cell.
@Suite struct RemovedCellTests {
  @Test func anUnsealingSucceedsOrSaysThatTheSecretIsGone() async throws {
    let chip = try await SoftwareTPM()
    let authorization = SecretBytes(randomCount: 32)
    let object = try chip.tpm.driver.seal(
      SecretBytes(randomCount: 32), authorization: authorization, pcrs: 0
    ).object
    let outcomes = try await removingTheCellBeforeEachCommand(of: chip) { driver, cell in
      let sealed = SealedSecret(object: object, pcrs: 0, cell: cell)
      let secret = try driver.unseal(sealed, authorization: authorization)
      #expect(secret?.count == 64)
    }
    #expect(outcomes == [.tpmMismatch, nil])
    #expect(try await chip.wrongGuesses() == 0)
  }

  @Test func aDestructionSucceeds() async throws {
    let chip = try await SoftwareTPM()
    let outcomes = try await removingTheCellBeforeEachCommand(of: chip) { try $0.destroy($1) }
    #expect(outcomes == [nil])
    #expect(try await chip.cells() == [])
  }

  @Test func aDefinitionSucceeds() async throws {
    let outcomes = try await removingTheCellBeforeEachCommand(of: SoftwareTPM()) {
      try $0.define($1, holding: SecretBytes(randomCount: 32))
    }
    #expect(outcomes == [nil])
  }

  /// Gives the codes of what `request` threw, and nil if it ever returned.
  private func removingTheCellBeforeEachCommand(
    of chip: SoftwareTPM, _ request: @escaping @Sendable (any TPMDriver, TPMCell) throws -> Void
  ) async throws -> Set<CofferError.Code?> {
    let direct = chip.tpm.driver
    let cell = TPMCell(onChip: try direct.status().identity)
    var outcomes: Set<CofferError.Code?> = []
    for command in 1... {
      let record = try ScratchDirectory()
      let relay = try chip.relay(recordingIn: record.path, removing: cell.index, before: command)
      let error = await failure {
        try await WorkerPool().run {
          try direct.define(cell, holding: SecretBytes(randomCount: 32))
          try request(TPM(device: relay, timeout: .seconds(600)).driver, cell)
        }
      }
      if try contents(record["commands"]).count < command { break }
      outcomes.insert(error?.code)
    }
    #expect(try await chip.leftovers() == [])
    return outcomes
  }
}
