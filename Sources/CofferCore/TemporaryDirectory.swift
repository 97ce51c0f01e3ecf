import Glibc

/// A private directory under `$TMPDIR` or `/tmp`, which is removed when this is released.
package final class TemporaryDirectory: Sendable {
  package let path: String

  package init() throws {
    path =
      try FileSystem.resolve(environmentValue("TMPDIR") ?? "/tmp") + "/coffer-"
      + UInt128.random(in: 0 ... .max).bigEndianBytes.hex
    guard mkdir(path, 0o700) == 0 else { throw FileSystem.error("create", path) }
  }

  deinit { try? FileSystem.removeTree(path) }
}
