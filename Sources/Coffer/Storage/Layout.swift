/// The schema and the open keys at one moment. A lock, an unlock or a migration makes a new one,
/// and connections made for the old one are not used again.
final class Layout: Sendable {
  typealias Keys = [Compartment: SecretBytes]

  let directory: VaultDirectory
  let vaultID: [UInt8]
  /// An error while the catalog cannot be read.
  let schema: Result<Schema, CofferError>
  let keys: Keys
  /// The keys that a lock has left for the transactions of holds alone.
  let heldKeys: Keys
  /// Present only while the vault is unlocked.
  let signingKey: SecretBytes?
  let verifyingKey: [UInt8]
  /// Set if the main file is damaged, and the catalog is a copy.
  let mainFault: CofferError?
  /// Whether a lock would close one of the open files.
  let hasClosingFiles: Bool

  init(
    directory: VaultDirectory, vaultID: [UInt8], schema: Result<Schema, CofferError>,
    keys: Keys = [:], heldKeys: Keys = [:], signingKey: SecretBytes? = nil,
    verifyingKey: [UInt8] = [], mainFault: CofferError? = nil
  ) {
    self.directory = directory
    self.vaultID = vaultID
    self.schema = schema
    self.keys = keys
    self.heldKeys = heldKeys
    self.signingKey = signingKey
    self.verifyingKey = verifyingKey
    self.mainFault = mainFault
    hasClosingFiles =
      (try? schema.get())?.catalog.compartments.contains {
        $0.protection.closesOnLock && keys[$0] != nil
      } == true
  }

  /// Reads the catalog with `keySet`, and checks it against every file that those keys open.
  /// The keys that `current` has are kept, so that each has one copy to wipe. The others are copied,
  /// so that wiping them leaves `keySet` whole.
  convenience init(loading current: Layout, keySet: KeySet) throws {
    let directory = current.directory
    let vaultID = current.vaultID
    var keys: [Compartment: SecretBytes] = [:]
    for compartment in Compartment.all {
      let key = keySet.key(for: compartment)
      let held = current.allKeys[compartment]
      keys[compartment] = held == key ? held : try key?.copy()
    }
    let bare = Layout(
      directory: directory, vaultID: vaultID, schema: .failure(.vaultClosed), keys: keys)
    let (schema, fault) = try MainFileFallback.catalog(
      of: bare, verifyingKey: keySet.catalogVerifyingKey)
    // An older catalog may not know of a compartment at all.
    for compartment in keys.keys where !schema.catalog.compartments.contains(compartment) {
      let file = try bare.file(compartment)
      guard try file.exists(), let connection = try? file.open() else { continue }
      defer { connection.close() }
      if (try? file.generation(on: connection, as: "main")) ?? 0 > 0 { throw Self.catalogIsOld }
    }
    self.init(
      directory: directory, vaultID: vaultID, schema: .success(schema), keys: keys,
      signingKey: current.signingKey == keySet.catalogSigningKey
        ? current.signingKey : try keySet.catalogSigningKey?.copy(),
      verifyingKey: keySet.catalogVerifyingKey, mainFault: fault)
  }

  static let catalogIsOld: CofferError = .tampered(
    "The file \(Compartment.main.fileName) was replaced by an older copy.", in: .main)

  var allKeys: Keys { keys.merging(heldKeys) { key, _ in key } }

  func key(of compartment: Compartment, held: Bool) -> SecretBytes? {
    keys[compartment] ?? (held ? heldKeys[compartment] : nil)
  }

  func file(_ compartment: Compartment, held: Bool = false) throws -> CompartmentFile {
    guard let key = key(of: compartment, held: held) else { throw CofferError.locked(compartment) }
    return CompartmentFile(
      compartment: compartment, directory: directory, vaultID: vaultID, key: key)
  }

  /// The compartments that have both a file and a key.
  func openCompartments(held: Bool = false) throws -> [Compartment] {
    try schema.get().catalog.compartments.filter { key(of: $0, held: held) != nil }.sorted()
  }

  func with(_ catalog: Catalog) -> Layout { changing(schema: .success(Schema(catalog))) }

  func with(keys: Keys) -> Layout { changing(keys: keys) }

  func without(_ closed: Set<Compartment>) -> Layout {
    changing(
      keys: keys.filter { !closed.contains($0.key) },
      heldKeys: heldKeys.filter { !closed.contains($0.key) })
  }

  /// What a lock leaves.
  func locked(holding: Bool) -> Layout {
    Layout(
      directory: directory, vaultID: vaultID, schema: schema,
      keys: keys.filter { !$0.key.closesOnLock(held: false) },
      heldKeys: keys.filter { holding && $0.key.protection == .completeUnlessOpen },
      verifyingKey: verifyingKey, mainFault: mainFault)
  }

  private func changing(
    schema: Result<Schema, CofferError>? = nil, keys: Keys? = nil, heldKeys: Keys? = nil
  ) -> Layout {
    Layout(
      directory: directory, vaultID: vaultID, schema: schema ?? self.schema,
      keys: keys ?? self.keys,
      heldKeys: heldKeys ?? self.heldKeys, signingKey: signingKey, verifyingKey: verifyingKey,
      mainFault: mainFault)
  }

  func closed(because error: CofferError) -> Layout {
    Layout(directory: directory, vaultID: vaultID, schema: .failure(error))
  }
}
