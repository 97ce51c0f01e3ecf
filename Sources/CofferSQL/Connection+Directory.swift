import CCofferShims
import CofferCore

/// Connections to the files of an open directory, through Coffer's own SQLite file system. That
/// follows no link, keeps other programs out, and has a log's index in memory.
extension Connection {
  private static var vfs: String { String(cString: coffer_vfs()) }

  /// The file must exist.
  package convenience init(file: DirectoryEntry) throws {
    try self.init(path: file.pathByDescriptor, access: .readWrite, vfs: Self.vfs)
    directory = file.directory
  }

  /// Reads the database file alone: takes no lock, ignores any log, and makes no file.
  package convenience init(immutable file: DirectoryEntry) throws {
    try self.init(
      path: Self.immutableURI(file.pathByDescriptor), access: .readOnly, vfs: Self.vfs, isURI: true)
    directory = file.directory
  }

  /// Likewise, for a file that is in no vault.
  package convenience init(immutable path: String) throws {
    try self.init(path: Self.immutableURI(path), access: .readOnly, isURI: true)
  }

  /// An empty database in memory, to which files of `directory` can be attached.
  package convenience init(inMemoryBeside directory: Directory) throws {
    try self.init(path: ":memory:", access: .create, vfs: Self.vfs)
    self.directory = directory
  }

  /// `file` is in the directory that the connection was made for.
  package func attach(
    _ file: DirectoryEntry, as schema: String, isImmutable: Bool = false,
    keySpec: UnsafeRawBufferPointer
  ) throws {
    let path = file.pathByDescriptor
    try attach(isImmutable ? Self.immutableURI(path) : path, as: schema, keySpec: keySpec)
  }

  /// Whether the file or its log was removed or replaced since it was opened.
  package func hasLostFiles(of schema: String) -> Bool {
    handle.map { coffer_files_have_moved(UnsafeMutableRawPointer($0), schema) } ?? false
  }

  private static func immutableURI(_ path: String) -> String {
    "file:\(path.utf8.map { $0 == UInt8(ascii: "/") ? "/" : "%" + [$0].hex }.joined())?immutable=1"
  }
}
