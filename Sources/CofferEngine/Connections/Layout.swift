import CofferCore
import CofferKeys
import CofferSQL
import CofferSchema
import CofferStorage

/// The schema and the open keys at one moment. A lock, an unlock or a migration makes a new one,
/// and connections made for the old one are not used again.
package final class Layout: Sendable {
  package let directory: VaultDirectory
  package let vaultID: [UInt8]
  /// An error while the catalog cannot be read.
  package let schema: Result<Schema, CofferError>
  let keys: OpenKeys
  /// Checks the catalog's signature.
  let verifyingKey: [UInt8]
  /// Set if the main file is damaged, and the catalog is a copy.
  let mainFault: CofferError?
  /// Whether a lock would close one of the open files.
  let hasClosingFiles: Bool
  private let custody: KeyCustody

  /// With no keys: every transaction throws `reason`.
  convenience init(
    directory: VaultDirectory, vaultID: [UInt8], custody: KeyCustody, unusable reason: CofferError
  ) {
    self.init(
      directory: directory, vaultID: vaultID, custody: custody, schema: .failure(reason),
      keys: OpenKeys(),
      verifyingKey: [], mainFault: nil)
  }

  private init(
    directory: VaultDirectory, vaultID: [UInt8], custody: KeyCustody,
    schema: Result<Schema, CofferError>,
    keys: OpenKeys, verifyingKey: [UInt8], mainFault: CofferError?
  ) {
    self.directory = directory
    self.vaultID = vaultID
    self.custody = custody
    self.schema = schema
    self.keys = keys
    self.verifyingKey = verifyingKey
    self.mainFault = mainFault
    hasClosingFiles =
      (try? schema.get())?.catalog.compartments.contains {
        $0.protection.closesOnLock && keys.files[$0] != nil
      } == true
  }

  // MARK: What is open

  /// Whether the catalog can be signed, and so changed.
  package var isUnlocked: Bool { keys.signing != nil }

  /// Whether a transaction outside a hold gets its key. It need not have a file.
  package func hasKey(for compartment: Compartment) -> Bool { keys.files[compartment] != nil }

  /// The compartments that have both a file and a key.
  package func openCompartments(held: Bool = false) throws -> [Compartment] {
    try schema.get().catalog.compartments.filter { keys.key(of: $0, held: held) != nil }.sorted()
  }

  /// Lends a compartment's file, with its key. `body` keeps neither.
  package func withFile<T>(
    _ compartment: Compartment, held: Bool = false, _ body: (CompartmentFile) throws -> T
  ) throws -> T {
    guard let key = keys.key(of: compartment, held: held) else {
      throw CofferError.locked(compartment)
    }
    return try custody.lend(key) {
      try body(
        CompartmentFile(compartment: compartment, directory: directory, vaultID: vaultID, key: $0))
    }
  }

  /// Lends the key that signs the catalog; nil while the vault is locked.
  package func withSigningKey<T>(_ body: (SecretBytes) throws -> T) rethrows -> T? {
    try keys.signing.map { try custody.lend($0, body) }
  }

  // MARK: The next layout

  func with(_ catalog: Catalog) -> Layout { with(Schema(catalog), mainFault: mainFault) }

  func with(_ schema: Schema, mainFault: CofferError?) -> Layout {
    Layout(
      directory: directory, vaultID: vaultID, custody: custody, schema: .success(schema),
      keys: keys,
      verifyingKey: verifyingKey, mainFault: mainFault)
  }

  func with(_ keys: OpenKeys, verifyingKey: [UInt8]? = nil) -> Layout {
    Layout(
      directory: directory, vaultID: vaultID, custody: custody, schema: schema, keys: keys,
      verifyingKey: verifyingKey ?? self.verifyingKey, mainFault: mainFault)
  }

  func closed(because reason: CofferError) -> Layout {
    Layout(directory: directory, vaultID: vaultID, custody: custody, unusable: reason)
  }

  /// This layout with the catalog that its keys read, checked against every file that they open.
  func withStoredCatalog() throws -> Layout {
    let (schema, fault) = try MainFileFallback.catalog(of: self)
    // An older catalog may not know of a compartment at all.
    for compartment in keys.files.keys where !schema.catalog.compartments.contains(compartment) {
      try withFile(compartment) { file in
        guard try file.exists(), let connection = try? file.open() else { return }
        defer { connection.close() }
        if (try? file.generation(on: connection, as: "main")) ?? 0 > 0 {
          throw CofferError.catalogIsOld
        }
      }
    }
    return with(schema, mainFault: fault)
  }
}
