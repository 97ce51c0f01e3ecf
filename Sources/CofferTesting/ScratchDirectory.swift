import Coffer
import FoundationEssentials

/// A private temporary directory that is removed when this is released.
public final class ScratchDirectory: Sendable {
  private let directory: TemporaryDirectory

  /// Its absolute path.
  public var path: String { directory.path }

  /// Makes the directory, under `$TMPDIR` or `/tmp`.
  public init() throws { directory = try TemporaryDirectory() }

  /// The path of `name` inside it.
  public subscript(name: String) -> String { "\(path)/\(name)" }

  /// Writes a file, making its directory if need be, and returns its path.
  @discardableResult
  public func write(_ contents: some Sequence<UInt8>, to name: String) throws -> String {
    try FileSystem.makeDirectory(FileSystem.parent(of: self[name]), syncing: false)
    try FileSystem.remove(self[name])
    try File(self[name], .create).write(Array(contents))
    return self[name]
  }
}
