import Coffer

/// From the shared options to an open vault.
extension Invocation {
  var vaultPath: String { value(.vault) ?? "vault" }
  var schemasPath: String { value(.schemas) ?? "Schemas" }

  func configuration() throws -> Vault.Configuration {
    var configuration = Vault.Configuration()
    configuration.deviceKeyPath = value(.deviceKey)
    configuration.allowsTestKDFCost = true
    configuration.onNotice = { Console.note("note: \($0)".escapingControls) }
    let source = PassphraseSource(self)
    configuration.passphraseProvider = { try source.read() }
    if let text = value(.wait) {
      guard let seconds = Double(text), (0...1e6).contains(seconds) else {
        throw mistake("--wait takes a number of seconds.")
      }
      configuration.leaseTimeout = .seconds(seconds)
    }
    return configuration
  }

  /// Opens the vault, unlocks it if `wantsUnlock` and `--locked` allow, and always closes it.
  func withVault<T>(
    unlockingIf wantsUnlock: (Vault) -> Bool = { _ in true }, _ body: (Vault) async throws -> T
  ) async throws -> T {
    let vault = try await Vault.open(
      at: vaultPath, unlockingWith: nil, configuration: configuration())
    do {
      if !has(.locked), wantsUnlock(vault) { try await vault.unlock() }
      let result = try await body(vault)
      await vault.close()
      return result
    } catch {
      await vault.close()
      throw error
    }
  }

  /// Prints `json` under `--json`, and `text` otherwise.
  func print(json: @autoclosure () -> JSON, text: @autoclosure () -> String) throws {
    try Console.print(has(.json) ? json().text : text())
  }
}

extension Option {
  static let defaultClass: Option = Option(
    name: "default-class", value: "CLASS", choices: Classification.allCases.map(\.rawValue),
    help: "The class of tables that are given none.")
}

extension Compartment {
  var jsonMembers: [(String, JSON)] {
    [("class", JSON(describing: classification)), ("protection", JSON(describing: protection))]
  }
}
