import Foundation
import TestSupport
import Testing

@testable import Coffer
@testable import CofferKeys

/// A request is several commands. Between any two, another process may unbind or wipe the vault, and so remove its cell.
@Suite struct RemovedCellTests {
  private let secret = SecretBytes(randomCount: 32)

  @Test func anUnsealingSucceedsOrSaysThatTheSecretIsGone() async throws {
    let chip = try await SoftwareTPM()
    let authorization = SecretBytes(randomCount: 32)
    let object = try chip.tpm.driver.seal(secret, authorization: authorization, pcrs: 0).object
    let outcomes = try await removingTheCellBeforeEachCommand(of: chip) { driver, cell in
      try chip.tpm.driver.define(cell, holding: secret)
      let sealed = SealedSecret(object: object, pcrs: 0, cell: cell)
      #expect(try bytes(driver.unseal(sealed, authorization: authorization)) == twiceTheSecret)
    }
    #expect(outcomes == [.tpmMismatch, nil])
    #expect(try await chip.wrongGuesses() == 0)
  }

  @Test func aDestructionSucceeds() async throws {
    let chip = try await SoftwareTPM()
    let outcomes = try await removingTheCellBeforeEachCommand(of: chip) { driver, cell in
      try chip.tpm.driver.define(cell, holding: secret)
      try driver.destroy(cell)
    }
    #expect(outcomes == [nil])
    #expect(try await chip.cells() == [])
  }

  @Test func aDefinitionSucceeds() async throws {
    let chip = try await SoftwareTPM()
    let direct = chip.tpm.driver
    let object = try direct.seal(secret, authorization: nil, pcrs: 0).object
    let stored = Recorder<[UInt8]?>()
    let outcomes = try await removingTheCellBeforeEachCommand(of: chip) { driver, cell in
      try driver.define(cell, holding: secret)
      let sealed = SealedSecret(object: object, pcrs: 0, cell: cell)
      stored.add(bytes(try? direct.unseal(sealed, authorization: nil)))
      try direct.destroy(cell)
    }
    #expect(outcomes == [nil])
    // A removal that comes after the write, while the request tidies up, is the last word.
    let disturbed = stored.values.dropLast()
    #expect(Set(disturbed.drop { $0 == twiceTheSecret }) == [nil])
    #expect(stored.values.last == twiceTheSecret)
  }

  @Test func aCellThatIsDefinedAfterAWipeDoesNotStayInTheChip() async throws {
    let bound = try await BoundVault(isBound: false)
    let (vault, chip) = (bound.vault, bound.chip)
    let error = await failure {
      try await vault.withNewCell(on: vault.chipStatus()) { cell in
        try await Vault.wipe(at: vault.path, configuration: bound.fixture.configuration)
        try chip.tpm.driver.define(#require(cell), holding: secret)
      } commit: {
        try await vault.changeKeybag(with: bound.passphrase, as: .tpmBinding) { keybag, _ in keybag
        }
      }
    }
    #expect(error != nil)
    #expect(try await chip.cells() + FileSystem.list(vault.path) == [])
  }

  /// The object's secret, and then the cell's.
  private var twiceTheSecret: [UInt8] { secret.withOwnBytes { Array($0) + Array($0) } }

  private func bytes(_ secret: SecretBytes?) -> [UInt8]? { secret?.withOwnBytes { Array($0) } }

  /// Gives the codes of what `request` threw, and nil if it ever returned. Its last run is undisturbed.
  private func removingTheCellBeforeEachCommand(
    of chip: SoftwareTPM, _ request: @escaping @Sendable (any TPMDriver, TPMCell) throws -> Void
  ) async throws -> Set<CofferError.Code?> {
    let cell = TPMCell(onChip: try chip.tpm.driver.status().identity)
    var outcomes: Set<CofferError.Code?> = []
    for command in 1... {
      let record = try ScratchDirectory()
      let relay = try chip.relay(recordingIn: record.path, removing: cell.index, before: command)
      let error = await failure {
        try await WorkerPool().run {
          try request(TPM(device: relay, timeout: .seconds(600)).driver, cell)
        }
      }
      if try contents(record["commands"]).count < command {
        #expect(error == nil)
        break
      }
      outcomes.insert(error?.code)
    }
    #expect(try await chip.leftovers() == [])
    return outcomes
  }
}
