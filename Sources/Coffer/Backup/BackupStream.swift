import FoundationEssentials

/// A backup as bytes: a header with the keybag, then one secret stream. docs/format.md is the specification.
enum BackupStream {
  /// The stream's first message.
  struct Manifest: Codable {
    struct Entry: Codable {
      let name: String
      let size: Int
    }

    let made: Date
    let files: [Entry]
    let leftOutTables: [String]
    let leftOutKeychainItems: Int
    /// The names of the files from which an erasure had not cleared its traces yet.
    var uncleared: [String]?
  }

  struct Header {
    private static let magic: [UInt8] = Array("COFFERBK".utf8)
    private static let version: UInt16 = 1
    private static let saltLength: Int = 16

    let keybag: Keybag
    private let salt: [UInt8]

    init(_ keybag: Keybag) {
      self.keybag = keybag
      salt = Sodium.randomBytes(Self.saltLength)
    }

    /// `read` gives the next bytes, and fewer only at the end.
    init(reading read: (Int) throws -> [UInt8]) throws {
      let start = try read(Self.magic.count + 2 + Self.saltLength + 4)
      var reader = ByteReader(start.dropFirst(Self.magic.count))
      let differences = zip(start, Self.magic).count { $0 != $1 }
      guard differences <= 1, !start.isEmpty else {
        throw CofferError(.invalidInput, "It is not a backup of a Coffer vault.")
      }
      guard let version = try? reader.integer(UInt16.self),
        let salt = try? reader.bytes(Self.saltLength),
        let length = try? reader.integer(UInt32.self), length <= Keybag.maximumSize
      else { throw BackupStream.damaged }
      let rest = try read(Int(length))
      guard try read(Sodium.digestLength) == Sodium.digest(start + rest) else {
        throw BackupStream.damaged
      }
      guard version == Self.version, differences == 0 else {
        throw CofferError.newerFormat("The backup")
      }
      keybag = try Keybag(decoding: rest)
      self.salt = Array(salt)
    }

    var encoded: [UInt8] {
      let bytes =
        Self.magic + Self.version.bigEndianBytes + salt
        + UInt32(keybag.encoded.count).bigEndianBytes + keybag.encoded
      return bytes + Sodium.digest(bytes)
    }

    /// The secret is the catalog's signing key, which only the passphrase or the recovery key opens.
    func stream(secret: SecretBytes, header: [UInt8]? = nil) throws -> SecretStream {
      try SecretStream(secret: secret, context: Array("coffer backup ".utf8) + salt, header: header)
    }
  }

  final class Writer {
    private let stream: SecretStream
    private let emit: ([UInt8]) throws -> Void
    private var context: [UInt8]
    private var lead: [UInt8]

    init(_ header: Header, secret: SecretBytes, emit: @escaping ([UInt8]) throws -> Void) throws {
      stream = try header.stream(secret: secret)
      self.emit = emit
      context = header.encoded
      lead = context + stream.header
    }

    func write(_ message: [UInt8], isLast: Bool = false) throws {
      let box = stream.seal(message, context: context, isLast: isLast)
      try emit(lead + UInt32(box.count).bigEndianBytes)
      try emit(box)
      lead = []
      context = []
    }
  }

  final class Reader {
    private let stream: SecretStream
    private let read: (Int) throws -> [UInt8]
    private var context: [UInt8]

    init(_ header: Header, secret: SecretBytes, read: @escaping (Int) throws -> [UInt8]) throws {
      stream = try header.stream(secret: secret, header: read(SecretStream.headerLength))
      self.read = read
      context = header.encoded
    }

    /// Throws unless the next message is there and authentic, and is the last one exactly if `isLast`.
    func next(isLast: Bool = false) throws -> [UInt8] {
      var reader = ByteReader(try read(4))
      guard let length = try? reader.integer(UInt32.self),
        length <= PageScan.stretch + SecretStream.overhead,
        let opened = stream.open(try read(Int(length)), context: context), opened.isLast == isLast,
        try !isLast || read(1).isEmpty
      else { throw BackupStream.damaged }
      context = []
      return opened.message
    }
  }

  static let damaged: CofferError = CofferError(
    .damaged, "The backup is cut short, damaged or was tampered with.",
    hint: "Nothing was restored. Try another copy.")
}
