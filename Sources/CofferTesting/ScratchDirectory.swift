import Coffer
import FoundationEssentials

/// A private temporary directory that is removed when this is released.
public final class ScratchDirectory: Sendable {
  /// Its absolute path.
  public let path: String

  /// Makes the directory, under `$TMPDIR` or `/tmp`.
  public init() throws {
    path = try FileSystem.resolve(environmentValue("TMPDIR") ?? "/tmp") + "/coffer-\(UUID())"
    try FileSystem.makeDirectory(path)
  }

  deinit { try? FileManager.default.removeItem(atPath: path) }

  /// The path of `name` inside it.
  public subscript(name: String) -> String { "\(path)/\(name)" }

  /// Writes a file, making its directory if need be, and returns its path.
  @discardableResult
  public func write(_ contents: some Sequence<UInt8>, to name: String) throws -> String {
    try FileSystem.makeDirectory(FileSystem.parent(of: self[name]))
    try FileSystem.remove(self[name])
    try File(self[name], .create).write(Array(contents))
    return self[name]
  }
}
