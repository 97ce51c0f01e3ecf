@_exported import Coffer

/// A throwaway vault for a test, with a cheap passphrase and a simulated device.
///
/// ```swift
/// let fixture = try await Fixture(migrations: "Schemas", seed: [.file("Tests/patients.csv")])
/// await fixture.device.lock()
/// ```
///
/// Its files are removed when it and its vault are released. Fixtures
/// with the same migrations are copies of one another, keys and all.
public final class Fixture: Sendable {
  /// The passphrase of every fixture.
  public static let passphraseText: String = "fixture walrus tundra 58 kettle"

  /// First, so that it is released before its directory.
  private let current: Monitor<Vault>
  /// Holds the vault and its device key, and has room for a test's other files.
  public let directory: ScratchDirectory
  /// Posts lock and unlock notifications to the vault.
  public let device: SimulatedLockSource = SimulatedLockSource()
  /// The vault's time.
  public let clock: TestClock
  /// What the vault is opened with.
  public let configuration: Vault.Configuration

  /// The vault. It is another object after `restart()`.
  public var vault: Vault { current.read { $0 } }

  /// The vault's passphrase.
  public var passphrase: Passphrase { Passphrase(Self.passphraseText) }

  /// An unlocked vault with the migrations in a directory applied, or with no tables.
  ///
  /// - Parameters:
  ///   - migrations: The directory.
  ///   - version: The last one to apply, for a test of the one after it.
  ///   - defaultClassification: For tables with no `class` directive.
  ///   - seed: Rows to add, in order.
  ///   - configuration: The fixture gives it a device key, a passphrase provider and its clock.
  public convenience init(
    migrations: String? = nil, upTo version: String? = nil,
    defaultClassification: Classification? = nil, seed: [Seed] = [],
    configuration: Vault.Configuration = Vault.Configuration()
  ) async throws {
    try await self.init(
      migrations.map(Migrations.init(directory:)), version, defaultClassification, seed,
      configuration)
  }

  /// Likewise, with migrations that are embedded or in Swift.
  public convenience init(
    migrations: Migrations, upTo version: String? = nil,
    defaultClassification: Classification? = nil, seed: [Seed] = [],
    configuration: Vault.Configuration = Vault.Configuration()
  ) async throws {
    try await self.init(migrations, version, defaultClassification, seed, configuration)
  }

  /// An unlocked vault whose one migration is `schema`.
  public convenience init(
    schema: String, seed: [Seed] = [], configuration: Vault.Configuration = Vault.Configuration()
  ) async throws {
    try await self.init(configuration: configuration)
    try directory.write(schema.utf8, to: "Schemas/1_schema.sql")
    try await vault.migrate(from: directory["Schemas"])
    try await self.seed(seed)
  }

  private init(
    _ migrations: Migrations?, _ version: String?, _ defaultClassification: Classification?,
    _ seeds: [Seed], _ given: Vault.Configuration
  ) async throws {
    let directory = try ScratchDirectory()
    let clock = TestClock(following: given.now)
    let passphrase = Passphrase(Self.passphraseText)
    var configuration = given
    configuration.allowsTestKDFCost = true
    configuration.deviceKeyPath = given.deviceKeyPath ?? directory["device-key"]
    configuration.passphraseProvider =
      given.passphraseProvider ?? { @Sendable in Passphrase(Self.passphraseText) }
    // So the files last as long as the vault does.
    configuration.now = { withExtendedLifetime(directory) { clock.now } }
    self.directory = directory
    self.clock = clock
    self.configuration = configuration

    let key = try migrations.flatMap {
      try Template.Key(
        $0, version: version, defaultClassification: defaultClassification, configuration: given)
    }
    var vault: Vault?
    if try key.map({ try Template.copy($0, to: directory) }) != true {
      let made = try await Vault.create(
        at: directory["vault"], passphrase: passphrase, cost: .test, configuration: configuration)
      if let migrations {
        try await made.migrate(
          migrations, to: version, defaultClassification: defaultClassification)
      }
      if let key {
        await made.close()
        try Template.keep(directory, for: key)
      } else {
        vault = made
      }
    }
    if let vault {
      current = Monitor(vault)
    } else {
      current = Monitor(
        try await Vault.open(
          at: directory["vault"], unlockingWith: passphrase, configuration: configuration))
    }
    try self.vault.follow(device)
    try await seed(seeds)
  }

  /// Adds rows.
  public func seed(_ seeds: [Seed]) async throws {
    for seed in seeds { try await seed.plant(vault, directory) }
  }

  /// Closes the vault and opens it again, as a reboot would: before its first unlock.
  public func restart() async throws {
    await vault.close()
    let reopened = try await Vault.open(
      at: directory["vault"], unlockingWith: nil, configuration: configuration)
    try reopened.follow(device)
    // The old one is released outside the lock.
    _ = current.update { exchange(&$0, with: reopened) }
  }

  /// The files of the vault in which any of `values` can be read, as UTF-8 or UTF-16.
  ///
  /// ```swift
  /// #expect(try fixture.filesExposing("4111111111111111").isEmpty)
  /// ```
  public func filesExposing(_ values: String...) throws -> [String] {
    try LeakScan(values).files(in: directory["vault"])
  }

  /// Throws, and so fails a test in any framework, if one of `values` can be read in a file of the
  /// vault or of `directories`, such as the service's logs. The error names files, not values.
  public func requireUnreadable(_ values: String..., alsoIn directories: [String] = []) throws {
    let exposing = try ([directory["vault"]] + directories).flatMap(LeakScan(values).files)
    guard !exposing.isEmpty else { return }
    throw CofferError(
      .notEncrypted, "A value that must not be readable is in \(exposing.joined(separator: ", ")).")
  }
}
