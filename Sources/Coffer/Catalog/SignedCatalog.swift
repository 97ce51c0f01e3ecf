import FoundationEssentials

/// The catalog as it is stored: JSON, and a signature that only the passphrase can make.
///
/// A signature, not a MAC, so that a locked vault can check a catalog but holds nothing that
/// could forge one.
struct SignedCatalog {
  let json: String
  let signature: [UInt8]

  init(json: String, signature: [UInt8]) {
    self.json = json
    self.signature = signature
  }

  init(_ catalog: Catalog, vaultID: [UInt8], signingKey: SecretBytes) throws {
    json = try catalog.json()
    signature = Sodium.signature(of: Self.message(json, vaultID), key: signingKey)
  }

  func verified(vaultID: [UInt8], key: [UInt8]) throws -> Catalog {
    guard Sodium.verify(signature: signature, of: Self.message(json, vaultID), key: key) else {
      throw CofferError.tampered("The catalog was changed by someone without the passphrase.")
    }
    guard let catalog = try? JSONDecoder().decode(Catalog.self, from: Data(json.utf8)),
      catalog.format == Catalog.currentFormat
    else { throw CofferError.newerFormat("The catalog") }
    return catalog
  }

  private static func message(_ json: String, _ vaultID: [UInt8]) -> [UInt8] {
    Array("coffer catalog ".utf8) + vaultID + json.utf8
  }
}

extension Catalog {
  func json() throws -> String {
    String(decoding: try JSONEncoder.stored.encode(self), as: UTF8.self)
  }
}
