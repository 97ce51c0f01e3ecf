/// A SQLite file to import, held at one snapshot and never written.
final class SourceDatabase: @unchecked Sendable {
  private static let magic: [UInt8] = Array("SQLite format 3\0".utf8)

  let path: String
  let connection: Connection
  /// In the order in which they were made.
  let objects: [Catalog.Object]
  /// For a file that is read without locks, how it looked at the start.
  private let stamp: FileSystem.Stamp?

  init(_ path: String) throws {
    self.path = path
    let header = try Self.header(of: path)
    guard header.starts(with: Self.magic) else {
      throw CofferError(.invalidInput, "\(path) is not a plaintext SQLite database.")
    }
    // To read a database in WAL mode SQLite makes a log, which a reader then cannot remove. With
    // no log there, nobody has it open and the file alone is whole.
    let resolved = try FileSystem.resolve(path)
    let isAtRest = try header[18] == 2 && FileSystem.kind(of: resolved + "-wal") == nil
    stamp = isAtRest ? try FileSystem.stamp(of: resolved) : nil
    (connection, objects) = try Self.blaming(path) {
      let connection =
        try isAtRest
        ? Connection(immutable: resolved) : Connection(path: resolved, access: .readOnly)
      try connection.set(.defensive, true)
      try connection.set(.trustedSchema, false)
      try connection.run("PRAGMA temp_store = MEMORY")
      try connection.run("BEGIN")
      return (connection, try Self.objects(in: connection))
    }
  }

  static func isDatabase(_ path: String) throws -> Bool { try header(of: path).starts(with: magic) }

  /// Empty for what is too short, or is a pipe and could not be read again.
  private static func header(of path: String) throws -> [UInt8] {
    guard let kind = try FileSystem.kind(of: path) else {
      throw CofferError(.notFound, "There is no file \(path).")
    }
    let header = kind == .file ? try File(path, .read).read(20, at: 0) : []
    return header.count == 20 ? header : []
  }

  /// The tables that get a class: not those that belong to a virtual table.
  var tables: [Catalog.Object] { objects.filter { $0.type == .table && !$0.isImplied } }

  /// The tables in which a virtual table keeps its data.
  func shadows(of table: Name) -> [Catalog.Object] {
    objects.filter { $0.type == .table && $0.isImplied && $0.name.ownerIfShadow == table }
  }

  func requireUnchanged() throws {
    guard let stamp, try FileSystem.stamp(of: path) != stamp else { return }
    throw CofferError(.busy, "\(path) changed during the import.", hint: "Try again.")
  }

  /// A fault in the source is bad input, not damage to the vault.
  func reading<T>(_ body: () throws -> T) throws -> T { try Self.blaming(path, body) }

  private static func blaming<T>(_ path: String, _ body: () throws -> T) throws -> T {
    do {
      return try body()
    } catch let error as CofferError where error.code != .busy {
      throw CofferError(.invalidInput, "\(path) cannot be read: \(error.message)")
    }
  }

  private static func objects(in connection: Connection) throws -> [Catalog.Object] {
    let shadows = try Set(
      connection.rows("SELECT name FROM pragma_table_list WHERE type = 'shadow'")
        .map { Name(try $0.decode("name")) })
    var objects = try connection.rows("SELECT * FROM sqlite_schema ORDER BY rowid")
      .map(Catalog.Object.init).filter { !$0.name.hasPrefix("sqlite_") }
    // SQLite goes by the name alone, and an external content table may have such a name.
    let contents = Set(objects.compactMap(\.contentTable))
    for (index, object) in objects.enumerated() where object.type == .table {
      objects[index].isImplied = shadows.contains(object.name) && !contents.contains(object.name)
    }
    return objects
  }
}
