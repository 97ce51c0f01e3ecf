/// How to open a SQLCipher file for an import. Its version, 1 to 4, is found by trying each.
public struct SQLCipherSource: Sendable {
  /// Its passphrase or raw key.
  public var key: SQLCipherKey
  /// If it is not its version's default.
  public var pageSize: Int?
  /// The rounds of its key derivation, if they are not its version's default.
  public var iterations: Int?

  /// A file with this key.
  public init(key: SQLCipherKey, pageSize: Int? = nil, iterations: Int? = nil) {
    self.key = key
    self.pageSize = pageSize
    self.iterations = iterations
  }

  /// Returns the connection on which some version reads the file.
  func unlock(_ open: () throws -> Connection) throws -> Connection {
    guard pageSize.map({ (512...65_536).contains($0) && $0.nonzeroBitCount == 1 }) ?? true,
      (1...100_000_000).contains(iterations ?? 1), key.bytes.count > 0
    else {
      throw CofferError(
        .invalidInput,
        "A page size is a power of two from 512 to 65,536, iterations are 1 to 100,000,000, and a key is not empty."
      )
    }
    for secret in key.readings {
      for version in [4, 3, 2, 1] {
        let connection = try open()
        try wipingStack { try secret.withBytes(connection.setKey) }
        try connection.run("PRAGMA cipher_compatibility = \(version)")
        if let pageSize { try connection.run("PRAGMA cipher_page_size = \(pageSize)") }
        if let iterations { try connection.run("PRAGMA kdf_iter = \(iterations)") }
        do {
          try connection.run("SELECT count(*) FROM sqlite_schema")
          return connection
        } catch let error as CofferError where error.code != .busy {
          connection.close()
        }
      }
    }
    throw CofferError(
      .wrongPassphrase, "That key does not open it as a file of SQLCipher 1, 2, 3 or 4.",
      hint:
        "If it has other than default settings, give --source-page-size and --source-kdf-iterations."
    )
  }
}
