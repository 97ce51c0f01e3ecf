import CCofferShims
import Glibc

/// A name in an open directory. Nothing need be there.
package struct DirectoryEntry: Sendable {
  package let directory: Directory
  package let name: String

  /// For messages. It may lead elsewhere by now.
  package var path: String { "\(directory.path)/\(name)" }

  /// What Coffer's SQLite file system opens it by, for as long as `directory` lives.
  package var pathByDescriptor: String { "/proc/self/fd/\(directory.descriptor)/\(name)" }

  package func appending(_ suffix: String) -> DirectoryEntry { directory[name + suffix] }

  // MARK: Looking

  /// A link exists, wherever it points.
  package func exists() throws -> Bool { try status() != nil }

  /// Zero if nothing is there.
  package func size() throws -> Int { try status().map { Int($0.st_size) } ?? 0 }

  /// Differs once the file has been written. Nil if nothing is there.
  package func modificationTime() throws -> Duration? { try status()?.st_mtim.duration }

  package func isSocket() throws -> Bool { try status().map { $0.st_mode & S_IFMT } == S_IFSOCK }

  /// Whether this is the name of `file`.
  package func leads(to file: File) -> Bool {
    var named = stat()
    return fstatat(directory.descriptor, name, &named, AT_SYMLINK_NOFOLLOW) == 0
      && Directory.Identity(named) == file.identity
  }

  // MARK: Opening

  package func open(_ mode: File.Mode) throws -> File {
    guard let file = try openIfPresent(mode) else { throw FileSystem.error("open", path, ENOENT) }
    return file
  }

  /// Nil if there is no such file. Anything but a plain file throws, and a link throws `damaged`.
  package func openIfPresent(_ mode: File.Mode = .read) throws -> File? {
    let descriptor = coffer_open_entry(directory.descriptor, name, mode.flags)
    if descriptor >= 0 { return File(path: path, descriptor: descriptor) }
    switch errno {
    case ENOENT: return nil
    case ELOOP: throw refusal("is a symbolic link")
    case EMLINK: throw refusal("is a hard link to another user's file")
    case ENXIO: throw refusal("is not a plain file")
    case let number: throw FileSystem.error("open", path, number)
    }
  }

  // MARK: Changing

  /// Does nothing if there is no such file.
  package func remove() throws {
    guard unlinkat(directory.descriptor, name, 0) == 0 || errno == ENOENT else {
      throw FileSystem.error("remove", path)
    }
  }

  /// Overwrites a file, then removes it. One that has other names, as in a backup made of links,
  /// only loses this one.
  package func destroy() throws {
    // Overwriting is an extra: a copy-on-write file system may have no room for it, and would keep
    // the old blocks anyway.
    if let status = try status(), status.st_nlink == 1, let file = try? open(.update) {
      try? file.write([UInt8](repeating: 0, count: min(Int(status.st_size), 1 << 20)))
      try? file.sync()
    }
    try remove()
  }

  package func move(to target: DirectoryEntry) throws {
    guard renameat(directory.descriptor, name, target.directory.descriptor, target.name) == 0 else {
      throw FileSystem.error("replace", target.path)
    }
    try target.directory.sync()
  }

  /// After a crash, it has its old contents or the new ones. One writer at a time.
  package func replace(with bytes: [UInt8]) throws {
    let draft = appending(".new")
    try draft.remove()
    do {
      let file = try draft.open(.create)
      try file.write(bytes)
      try file.sync()
      try draft.move(to: self)
    } catch {
      try? draft.remove()
      throw error
    }
  }

  private func status() throws -> stat? {
    var status = stat()
    if fstatat(directory.descriptor, name, &status, AT_SYMLINK_NOFOLLOW) == 0 { return status }
    if errno == ENOENT { return nil }
    throw FileSystem.error("examine", path)
  }

  private func refusal(_ problem: String) -> CofferError {
    CofferError(
      .damaged, "\(path) \(problem), and Coffer uses only plain files inside a vault.",
      hint: "If you put it there, put the file itself in its place. If not, remove it.")
  }
}
