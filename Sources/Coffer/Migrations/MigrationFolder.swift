/// The migrations in a directory, in order.
struct MigrationFolder: Sendable {
  let path: String
  let files: [MigrationFile]

  /// `kinds` are those that `allow` may name.
  init(_ path: String, kinds: [Finding.Kind]) throws {
    guard try FileSystem.kind(of: path) == .directory else {
      throw CofferError(
        .notFound, "There is no directory of migrations at \(path).", hint: "Check the path.")
    }
    self.path = path
    files = try FileSystem.list(path)
      .filter { $0.folded.hasSuffix(".sql") && !$0.hasPrefix(".") }
      .map { try Self.read($0, in: path, kinds: kinds) }
      .sorted { $0.version < $1.version }
    for (first, second) in zip(files, files.dropFirst()) where first.version == second.version {
      throw CofferError(
        .invalidInput, "\(first.path) and \(second.path) have the same version.",
        hint: "Renumber the one that has not been applied.")
    }
  }

  private static func read(_ fileName: String, in directory: String, kinds: [Finding.Kind]) throws
    -> MigrationFile
  {
    let path = directory.hasSuffix("/") ? directory + fileName : "\(directory)/\(fileName)"
    let parts = fileName.dropLast(4).split(separator: "_", maxSplits: 1)
    guard parts.count == 2, let version = MigrationVersion(parts[0]) else {
      throw CofferError(
        .invalidInput, "\(path) is not named as a migration.",
        hint: "Name it <number>_<name>.sql, or move it out of the directory.")
    }
    guard let contents = try File(path, .read).readToEnd(limit: MigrationFile.sizeLimit) else {
      throw CofferError(
        .invalidInput, "\(path) is larger than \(MigrationFile.sizeLimit >> 20) MiB.",
        hint: "Bring data in with an import.")
    }
    return try MigrationFile(
      version: version, name: String(parts[1]), path: path, contents: contents, kinds: kinds)
  }
}
