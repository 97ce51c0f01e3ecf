@_exported import Coffer

/// A throwaway vault for a test, with a cheap passphrase and a simulated device.
///
/// ```swift
/// let fixture = try await Fixture(migrations: "Schemas")
/// await fixture.device.lock()
/// ```
///
/// Its files are removed when it is released, so keep it for as long as its vault is used.
public final class Fixture: Sendable {
  /// The passphrase of every fixture.
  public static let passphraseText: String = "fixture walrus tundra 58 kettle"

  /// First, so that it is released before its directory.
  private let current: Monitor<Vault>
  /// Holds the vault and its device key, and has room for a test's other files.
  public let directory: ScratchDirectory
  /// Posts lock and unlock notifications to the vault.
  public let device: SimulatedLockSource = SimulatedLockSource()
  /// What the vault is opened with.
  public let configuration: Vault.Configuration

  /// The vault. It is another object after `restart()`.
  public var vault: Vault { current.read { $0 } }

  /// The vault's passphrase.
  public var passphrase: Passphrase { Passphrase(Self.passphraseText) }

  /// An unlocked vault with the migrations in a directory applied, or with no tables.
  public init(migrations: String? = nil, configuration: Vault.Configuration = Vault.Configuration())
    async throws
  {
    directory = try ScratchDirectory()
    var configuration = configuration
    configuration.allowsTestKDFCost = true
    configuration.deviceKeyPath = configuration.deviceKeyPath ?? directory["device-key"]
    configuration.passphraseProvider =
      configuration.passphraseProvider ?? { @Sendable in Passphrase(Self.passphraseText) }
    self.configuration = configuration
    current = Monitor(
      try await Vault.create(
        at: directory["vault"], passphrase: Passphrase(Self.passphraseText), cost: .test,
        configuration: configuration))
    try vault.follow(device)
    if let migrations { try await vault.migrate(from: migrations) }
  }

  /// An unlocked vault whose one migration is `schema`.
  public convenience init(
    schema: String, configuration: Vault.Configuration = Vault.Configuration()
  )
    async throws
  {
    try await self.init(configuration: configuration)
    try directory.write(schema.utf8, to: "Schemas/1_schema.sql")
    try await vault.migrate(from: directory["Schemas"])
  }

  /// Closes the vault and opens it again, as a reboot would: before its first unlock.
  public func restart() async throws {
    await vault.close()
    let reopened = try await Vault.open(
      at: directory["vault"], unlockingWith: nil, configuration: configuration)
    try reopened.follow(device)
    current.update { $0 = reopened }
  }

  /// The files of the vault in which any of `values` can be read, as UTF-8 or UTF-16.
  ///
  /// ```swift
  /// #expect(try fixture.filesExposing("4111111111111111").isEmpty)
  /// ```
  public func filesExposing(_ values: String...) throws -> [String] {
    try LeakScan(values).files(in: directory["vault"])
  }
}
