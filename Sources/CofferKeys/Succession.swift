import CofferCore

/// What a rotation tells the processes that have the vault open: each new key, under the key that
/// it succeeds. So each gets the successors of just the keys that it has. It is never stored.
package struct Succession: Sendable {
  package let encoded: [UInt8]

  package init(encoded: [UInt8]) { self.encoded = encoded }

  package init(from old: KeySet, to new: KeySet) throws {
    encoded = try zip(old.inUse, new.inUse).flatMap { old, next in
      // With each key comes the catalog's new public key, so that it is as authentic as that key.
      let contents = try SecretBytes(capacity: next.count + Sodium.keyLength) { buffer in
        try next.withBytes { buffer.copyMemory(from: $0) }
        UnsafeMutableRawBufferPointer(rebasing: buffer[next.count...]).copyBytes(
          from: new.catalogVerifyingKey)
        return buffer.count
      }
      let box = try wipingStack { try Sodium.encrypt(contents, key: Self.boxKey(old), context: []) }
      return try old.fingerprint + [UInt8(box.count)] + box
    }
  }

  package func successor(of key: SecretBytes) throws -> (key: SecretBytes, verifyingKey: [UInt8])? {
    var reader = ByteReader(encoded)
    let wanted = try key.fingerprint
    while let fingerprint = try? reader.bytes(wanted.count),
      let box = try? reader.bytes(Int(reader.integer(UInt8.self)))
    {
      guard fingerprint.elementsEqual(wanted),
        let contents = try wipingStack({
          try Sodium.decrypt(Array(box), key: Self.boxKey(key), context: [])
        }),
        contents.count == key.count + Sodium.keyLength
      else { continue }
      return try contents.withBytes {
        (SecretBytes(copying: $0[..<key.count]), Array($0[key.count...]))
      }
    }
    return nil
  }

  private static func boxKey(_ key: SecretBytes) throws -> SecretBytes {
    try Sodium.deriveKey(from: key, context: Array("coffer key succession".utf8))
  }
}
