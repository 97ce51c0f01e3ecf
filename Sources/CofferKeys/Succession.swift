import CofferCore

/// What a rotation tells the processes that have the vault open: each new key, under the key that
/// it succeeds. So each gets the successors of just the keys that it has. It is never stored.
package struct Succession: Sendable {
  package let encoded: [UInt8]

  package init(encoded: [UInt8]) { self.encoded = encoded }

  package init(from old: KeySet, to new: KeySet) {
    encoded = zip(old.inUse, new.inUse).flatMap { old, next in
      // With each key comes the catalog's new public key, so that it is as authentic as that key.
      let contents = SecretBytes(capacity: next.count + Sodium.keyLength) { buffer in
        next.withBytes { buffer.copyMemory(from: $0) }
        UnsafeMutableRawBufferPointer(rebasing: buffer[next.count...]).copyBytes(
          from: new.catalogVerifyingKey)
        return buffer.count
      }
      let box = wipingStack {
        Self.boxKey(old).map { Sodium.encrypt(contents, key: $0, context: []) } ?? []
      }
      return old.fingerprint + [UInt8(box.count)] + box
    }
  }

  package func successor(of key: SecretBytes) -> (key: SecretBytes, verifyingKey: [UInt8])? {
    var reader = ByteReader(encoded)
    let wanted = key.fingerprint
    while let fingerprint = try? reader.bytes(wanted.count),
      let box = try? reader.bytes(Int(reader.integer(UInt8.self)))
    {
      guard fingerprint.elementsEqual(wanted),
        let contents = wipingStack({
          Self.boxKey(key).flatMap { Sodium.decrypt(Array(box), key: $0, context: []) }
        }),
        contents.count == key.count + Sodium.keyLength
      else { continue }
      return contents.withBytes {
        (SecretBytes(copying: $0[..<key.count]), Array($0[key.count...]))
      }
    }
    return nil
  }

  private static func boxKey(_ key: SecretBytes) -> SecretBytes? {
    try? Sodium.deriveKey(from: key, context: Array("coffer key succession".utf8))
  }
}
