/// A service's migrations: SQL files in a directory or in its binary, and steps written in Swift.
///
/// ```swift
/// var migrations = Migrations(directory: "Schemas")
/// migrations.add("5_split_names") { db in
///   for row in try db.fetchAll("SELECT id, name FROM patients") { try split(row, in: db) }
/// }
/// try await vault.migrate(migrations)
/// ```
public struct Migrations: Sendable {
  /// A migration in Swift, in one direction. Its `execute` also takes changes of schema, with their directives.
  public typealias Step = @Sendable (Writer) throws -> Void

  enum Source: Sendable {
    case directory(String)
    case embedded([String: [UInt8]])
  }

  let source: Source
  private(set) var steps: [(name: String, up: Step, down: Step?)] = []

  /// The files in a directory, which are read at each use.
  public init(directory: String) { source = .directory(directory) }

  /// Files that are part of the program, by name. `coffer embed` writes this call for a directory.
  public init(embedding files: [String: String] = [:]) {
    source = .embedded(files.mapValues { Array($0.utf8) })
  }

  /// Adds a migration in Swift. `name` is `<number>_<name>`, and orders it among the others.
  ///
  /// An empty file `<name>.swift` among the SQL ones tells the command line of it.
  public mutating func add(_ name: String, up: @escaping Step, down: Step? = nil) {
    steps.append((name, up, down))
  }

  /// For messages.
  var place: String {
    if case .directory(let path) = source { path } else { "the program's migrations" }
  }

  func path(of file: String) -> String {
    guard case .directory(let path) = source else { return file }
    return path.hasSuffix("/") ? path + file : "\(path)/\(file)"
  }

  /// The files that are, or should be, migrations.
  func fileNames() throws -> [String] {
    let names: [String]
    switch source {
    case .embedded(let files):
      names = files.keys.sorted()
    case .directory(let directory):
      guard try FileSystem.kind(of: directory) == .directory else {
        throw CofferError(
          .notFound, "There is no directory of migrations at \(directory).", hint: "Check the path."
        )
      }
      names = try files(under: "", within: [])
    }
    return names.filter(MigrationListing.isRelevant)
  }

  /// Hidden files and folders are left out. `within` has the folders above, so that a link to one ends the descent.
  private func files(under folder: String, within: Set<String>) throws -> [String] {
    let place = try FileSystem.resolve(path(of: folder))
    guard !within.contains(place) else { return [] }
    return try FileSystem.list(path(of: folder)).filter { !$0.hasPrefix(".") }.flatMap { name in
      guard try FileSystem.kind(of: path(of: folder + name)) == .directory else {
        return [folder + name]
      }
      return try files(under: folder + name + "/", within: within.union([place]))
    }
  }

  /// The text of the `.conf` file that Flyway would read beside `file`; empty if there is none.
  func settings(of file: String) throws -> String {
    let name = file + ".conf"
    if case .directory = source, try FileSystem.kind(of: path(of: name)) == nil { return "" }
    return try String(decoding: contents(of: name), as: UTF8.self)
  }

  func contents(of file: String) throws -> [UInt8] {
    if case .embedded(let files) = source { return files[file] ?? [] }
    guard let contents = try File(path(of: file), .read).readToEnd(limit: MigrationText.sizeLimit)
    else {
      throw CofferError(
        .tooLarge, "\(path(of: file)) is larger than \(MigrationText.sizeLimit >> 20) MiB.",
        hint: "Bring data in with an import.")
    }
    return contents
  }

  /// Tells these migrations from any others; nil if some are in Swift.
  package func fingerprint() throws -> [UInt8]? {
    guard steps.isEmpty else { return nil }
    return Sodium.digest(
      try fileNames().flatMap {
        try Sodium.digest(Array($0.utf8)) + Sodium.digest(contents(of: $0))
      })
  }
}
