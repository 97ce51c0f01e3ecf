import CofferCore
import CofferKeys
import CofferSQL

extension Connection {
  /// An empty database that is encrypted under a key that is never stored. Its file is made at
  /// `entry` and loses its name at once, so it goes with the connection.
  package static func scratch(at entry: DirectoryEntry) throws -> Connection {
    let file = EncryptedFile(entry: entry, key: SecretBytes(randomCount: Sodium.keyLength))
    let opened = Result { try file.createBare() }
    try entry.remove()
    return try opened.get()
  }
}
