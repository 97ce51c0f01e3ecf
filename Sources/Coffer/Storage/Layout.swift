/// The schema and the open keys at one moment. A lock, an unlock or a migration makes a new one,
/// and connections made for the old one are not used again.
final class Layout: Sendable {
  let directory: VaultDirectory
  let vaultID: [UInt8]
  /// An error while the catalog cannot be read.
  let schema: Result<Schema, CofferError>
  let keys: [Compartment: SecretBytes]
  /// Present only while the vault is unlocked.
  let signingKey: SecretBytes?

  init(
    directory: VaultDirectory, vaultID: [UInt8], schema: Result<Schema, CofferError>,
    keys: [Compartment: SecretBytes] = [:], signingKey: SecretBytes? = nil
  ) {
    self.directory = directory
    self.vaultID = vaultID
    self.schema = schema
    self.keys = keys
    self.signingKey = signingKey
  }

  /// Reads the catalog with `keySet`, and checks it against every file that those keys open.
  /// The keys that `current` has are kept, so that each has one copy to wipe.
  convenience init(loading current: Layout, keySet: KeySet) throws {
    let (directory, vaultID) = (current.directory, current.vaultID)
    var keys: [Compartment: SecretBytes] = [:]
    for compartment in Compartment.all {
      let (key, held) = (keySet.key(for: compartment), current.keys[compartment])
      keys[compartment] = held == key ? held : key
    }
    let bare = Layout(
      directory: directory, vaultID: vaultID, schema: .failure(.vaultClosed), keys: keys)
    let catalog = try bare.file(.main).readCatalog()
      .verified(vaultID: vaultID, key: keySet.catalogVerifyingKey)
    // An older catalog may not know of a compartment at all.
    for compartment in keys.keys where !catalog.compartments.contains(compartment) {
      let file = try bare.file(compartment)
      guard try file.exists(), let connection = try? file.open() else { continue }
      defer { connection.close() }
      if (try? file.generation(on: connection, as: "main")) ?? 0 > 0 { throw Self.catalogIsOld }
    }
    self.init(
      directory: directory, vaultID: vaultID, schema: .success(Schema(catalog)), keys: keys,
      signingKey: current.signingKey ?? keySet.catalogSigningKey)
  }

  static let catalogIsOld: CofferError = .tampered(
    "The file \(Compartment.main.fileName) was replaced by an older copy.", in: .main)

  func file(_ compartment: Compartment) throws -> CompartmentFile {
    guard let key = keys[compartment] else { throw CofferError.locked(compartment) }
    return CompartmentFile(
      compartment: compartment, directory: directory, vaultID: vaultID, key: key)
  }

  /// The compartments that have both a file and a key.
  func openCompartments() throws -> [Compartment] {
    try schema.get().catalog.compartments.filter { keys[$0] != nil }.sorted()
  }

  func with(_ catalog: Catalog) -> Layout {
    Layout(
      directory: directory, vaultID: vaultID, schema: .success(Schema(catalog)), keys: keys,
      signingKey: signingKey)
  }

  func without(_ closed: Set<Compartment>) -> Layout {
    Layout(
      directory: directory, vaultID: vaultID, schema: schema,
      keys: keys.filter { !closed.contains($0.key) },
      signingKey: signingKey)
  }

  /// What a lock leaves.
  func locked() -> Layout {
    Layout(
      directory: directory, vaultID: vaultID, schema: schema,
      keys: keys.filter { !$0.key.protection.closesOnLock })
  }

  func closed(because error: CofferError) -> Layout {
    Layout(directory: directory, vaultID: vaultID, schema: .failure(error))
  }
}
