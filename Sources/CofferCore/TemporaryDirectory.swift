import FoundationEssentials
import Glibc

/// A private directory under `$TMPDIR` or `/tmp`, which is removed when this is released.
package final class TemporaryDirectory: Sendable {
  package let path: String

  package init() throws {
    let parent = try FileSystem.resolve(environmentValue("TMPDIR") ?? "/tmp")
    var template = Array("\(parent)/coffer-XXXXXX".utf8CString)
    path = try template.withUnsafeMutableBufferPointer { template in
      guard let made = template.baseAddress.flatMap({ mkdtemp($0) }) else {
        throw FileSystem.error("create a directory in", parent)
      }
      return String(cString: made)
    }
  }

  deinit { try? FileManager.default.removeItem(atPath: path) }
}
