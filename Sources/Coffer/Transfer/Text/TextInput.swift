import CofferCore
import CofferKeys
import CofferStorage

/// A text file or a pipe, which can be read from its start any number of times.
struct TextInput: Sendable {
  typealias Chunks = () throws -> [UInt8]

  /// Every chunk but the last is this long.
  static let chunkLength: Int = 1 << 16

  /// `-` is standard input.
  let path: String
  private var spool: Spool?

  /// Reads straight from `path`, so a pipe can be read only once.
  init(_ path: String) { self.path = path }

  /// Takes in all of a pipe now, so that no transaction waits for it. `progress` gets the bytes so far.
  ///
  /// `inspect` may read it as it comes, and throw, so that an endless row is not taken in first.
  init(
    _ path: String, spoolingIn directory: VaultDirectory, progress: @escaping (Int) throws -> Void,
    inspect: (@escaping Chunks) throws -> Void
  ) throws {
    self.path = path
    guard try path == "-" || FileSystem.kind(of: path) == .other else { return }
    spool = try Spool(open(), in: directory, progress: progress, inspect: inspect)
  }

  func open() throws -> Chunks {
    if let spool { return try spool.open() }
    let file = path == "-" ? try File.standardInput() : try File(path, .read)
    return { try file.readNext(Self.chunkLength) }
  }
}

/// Bytes in a file that has no name, under a key that is never stored.
private struct Spool: Sendable {
  private static let context: [UInt8] = Array("coffer import spool".utf8)
  private static let boxLength: Int = TextInput.chunkLength + SecretStream.overhead

  private let file: File
  private let key: SecretBytes = SecretBytes(randomCount: Sodium.keyLength)
  private let header: [UInt8]

  init(
    _ next: @escaping TextInput.Chunks, in directory: VaultDirectory,
    progress: @escaping (Int) throws -> Void,
    inspect: (@escaping TextInput.Chunks) throws -> Void
  ) throws {
    let entry = directory.newScratchFile()
    file = try entry.open(.create)
    try entry.remove()
    let stream = try SecretStream(secret: key, context: Self.context)
    header = stream.header
    var count = 0
    var hasEnded = false
    let copyChunk: TextInput.Chunks = { [file] in
      guard !hasEnded else { return [] }
      let chunk = try next()
      hasEnded = chunk.count < TextInput.chunkLength
      count += chunk.count
      // Its rows will need as much again, and a full disk would stop whoever else writes to the vault.
      guard count < directory.handle.freeSpace ?? .max else {
        throw CofferError(
          .io, "The vault's disk has no room for an input of over \(count >> 20) MiB.",
          hint: "Nothing was imported.")
      }
      try stream.seal(chunk, isLast: hasEnded).withUnsafeBytes(file.append)
      if !hasEnded { try progress(count) }
      return chunk
    }
    try inspect(copyChunk)
    while !hasEnded { _ = try copyChunk() }
  }

  func open() throws -> TextInput.Chunks {
    let stream = try SecretStream(secret: key, context: Self.context, header: header)
    var offset = 0
    var hasEnded = false
    return {
      guard !hasEnded else { return [] }
      guard let (chunk, isLast) = stream.open(try file.read(Self.boxLength, at: offset)) else {
        throw CofferError(
          .io, "The copy of the input cannot be read back.", hint: "Check the vault's disk.")
      }
      offset += Self.boxLength
      hasEnded = isLast
      return chunk
    }
  }
}
