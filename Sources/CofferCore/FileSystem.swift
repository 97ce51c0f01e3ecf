import Glibc

/// Operations on paths. What it makes is private to the owner and synced to disk.
package enum FileSystem {
  package enum Kind {
    case file, directory, other
  }

  /// Changes whenever the file's contents do.
  package struct Stamp: Equatable {
    package let size: Int
    let modified: Duration
  }

  /// What is at `path`, following links; nil if nothing is.
  package static func kind(of path: String) throws -> Kind? {
    try status(of: path).map {
      switch $0.st_mode & S_IFMT {
      case S_IFREG: .file
      case S_IFDIR: .directory
      default: .other
      }
    }
  }

  package static func stamp(of path: String) throws -> Stamp? {
    try status(of: path).map { Stamp(size: Int($0.st_size), modified: $0.st_mtim.duration) }
  }

  package static func isOpenToOthers(_ path: String) -> Bool {
    ((try? status(of: path))?.st_mode ?? 0) & 0o077 != 0
  }

  /// The names in a directory, sorted.
  package static func list(_ path: String) throws -> [String] {
    guard let stream = opendir(path) else { throw error("list", path) }
    return try names(closing: stream, of: path)
  }

  static func names(closing directory: OpaquePointer, of path: String) throws -> [String] {
    defer { closedir(directory) }
    var names: [String] = []
    errno = 0
    while let entry = readdir(directory) {
      // The entry is only as long as its name, so the name must not be copied as a whole field.
      let offset = MemoryLayout<dirent>.offset(of: \.d_name) ?? 0
      let start = UnsafeRawPointer(entry).advanced(by: offset)
      names.append(String(cString: start.assumingMemoryBound(to: CChar.self)))
      errno = 0
    }
    guard errno == 0 else { throw error("list", path) }
    return names.filter { $0 != "." && $0 != ".." }.sorted()
  }

  /// Makes the directory and any missing parents, with mode 0700.
  package static func makeDirectory(_ path: String, syncing: Bool = true) throws {
    if try kind(of: path) == .directory { return }
    let above = parent(of: path)
    if above != path { try makeDirectory(above, syncing: syncing) }
    if mkdir(path, 0o700) != 0 {
      let failure = error("create", path)
      guard try kind(of: path) == .directory else { throw failure }
    }
    if syncing { try syncDirectory(above) }
  }

  package static func syncDirectory(_ path: String) throws { try File(path, .read).sync() }

  /// Does nothing if there is no such file.
  package static func remove(_ path: String) throws {
    guard unlink(path) == 0 || errno == ENOENT else { throw error("remove", path) }
  }

  package static func removeIfEmpty(directory path: String) { rmdir(path) }

  package static func move(_ source: String, to target: String) throws {
    guard rename(source, target) == 0 else { throw error("replace", target) }
    try syncDirectory(parent(of: target))
  }

  /// After a crash, `path` has its old contents or the new ones. One writer at a time.
  package static func replace(_ path: String, with bytes: [UInt8]) throws {
    try Directory(parent(of: path))[name(of: path)].replace(with: bytes)
  }

  /// Makes `path` appear whole, unless it exists. Safe when several processes race.
  package static func createIfAbsent(_ path: String, with bytes: UnsafeRawBufferPointer) throws {
    let draft = "\(path).\(UInt64.random(in: 0 ... .max)).new"
    let file = try File(draft, .create)
    defer { try? remove(draft) }
    try file.write(bytes)
    try file.sync()
    guard link(draft, path) == 0 || errno == EEXIST else { throw error("create", path) }
    try remove(draft)
    try syncDirectory(parent(of: path))
  }

  /// An absolute path, with links resolved as far as the path exists.
  package static func resolve(_ path: String) throws -> String {
    if let resolved = realpath(path, nil) {
      defer { free(resolved) }
      return String(cString: resolved)
    }
    let above = parent(of: path)
    guard errno == ENOENT, above != path, !path.isEmpty else { throw error("find", path) }
    let base = try resolve(above)
    return (base == "/" ? "" : base) + "/" + name(of: path)
  }

  /// Whether `path` is `directory`, which is resolved, or lies below it.
  package static func isInside(_ path: String, _ directory: String) throws -> Bool {
    try (resolve(path) + "/").hasPrefix(directory + "/")
  }

  /// An absolute path that keeps its links, which may later point elsewhere.
  package static func absolute(_ path: String) throws -> String {
    path.hasPrefix("/") ? path : try resolve(".") + "/" + path
  }

  package static func parent(of path: String) -> String {
    let parts = path.split(separator: "/").dropLast().joined(separator: "/")
    return path.hasPrefix("/") ? "/" + parts : parts.isEmpty ? "." : parts
  }

  package static func name(of path: String) -> String {
    path.split(separator: "/").last.map(String.init) ?? path
  }

  static func error(_ verb: String, _ path: String, _ number: Int32 = errno) -> CofferError {
    CofferError(
      number == ENOENT ? .notFound : .io,
      "Cannot \(verb) \(path): \(String(cString: strerror(number))).")
  }

  private static func status(of path: String) throws -> stat? {
    var status = stat()
    if stat(path, &status) == 0 { return status }
    if errno == ENOENT || errno == ENOTDIR { return nil }
    throw error("examine", path)
  }
}

/// An environment variable, unless it is unset or empty.
package func environmentValue(_ name: String) -> String? {
  getenv(name).map { String(cString: $0) }.flatMap { $0.isEmpty ? nil : $0 }
}
