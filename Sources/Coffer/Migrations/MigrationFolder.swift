/// One migration, ready to run.
struct MigrationUnit: Sendable {
  enum Body: Sendable {
    case sql(MigrationScript)
    case swift(Migrations.Step)
    /// It cannot run, which matters only once it has to.
    case unusable(CofferError)
  }

  /// What stands for the checksum of code.
  static let codeChecksum: String = "code"

  /// Nil for a repeatable migration.
  let version: MigrationVersion?
  let name: String
  /// For messages.
  let path: String
  let checksum: String
  let up: Body
  /// Nil if it has none.
  var down: Body?

  func migration(_ state: Migration.State, changes: [String] = []) -> Migration {
    Migration(
      version: version?.description ?? Migration.repeatableVersion, name: name, state: state,
      changes: changes)
  }
}

/// Migrations, parsed and in order.
struct MigrationFolder: Sendable {
  let place: String
  /// The repeatable ones come last, by name.
  private(set) var units: [MigrationUnit] = []
  private let kinds: [Finding.Kind]

  /// `kinds` are those that `allow` may name.
  init(_ migrations: Migrations, kinds: [Finding.Kind]) throws {
    (place, self.kinds) = (migrations.place, kinds)
    let files = try migrations.fileNames().map { file in
      guard let name = MigrationName(file) else {
        throw CofferError(
          .invalidInput, "\(migrations.path(of: file)) is not named as a migration.",
          hint: "Name it <number>_<name>.sql, or move it out of the directory.")
      }
      return (file: file, name: name)
    }
    for step in migrations.steps {
      guard let name = MigrationName(step.name + ".swift") else {
        throw CofferError(
          .invalidInput, "\(step.name) is not named as a migration.",
          hint: "Name it <number>_<name>.")
      }
      units.append(
        MigrationUnit(
          version: name.version, name: name.name, path: step.name,
          checksum: MigrationUnit.codeChecksum, up: .swift(step.up),
          down: step.down.map { .swift($0) }))
    }
    let inSwift = Set(units.map(\.version))
    for (file, name) in files
    where name.role != .down && !(name.role == .code && inSwift.contains(name.version)) {
      units.append(
        try unit(name, path: migrations.path(of: file)) { try migrations.contents(of: file) })
    }
    units.sort {
      ($0.version == nil ? 1 : 0, $0.version ?? .zero, $0.name) < (
        $1.version == nil ? 1 : 0, $1.version ?? .zero, $1.name
      )
    }
    for (first, second) in zip(units, units.dropFirst())
    where first.version == second.version && first.version != nil {
      throw CofferError(
        .invalidInput, "\(first.path) and \(second.path) have the same version.",
        hint: "Renumber the one that has not been applied.")
    }
    for (file, name) in files where name.role == .down {
      try addDown(name, path: migrations.path(of: file), contents: migrations.contents(of: file))
    }
  }

  var newest: MigrationVersion? { units.compactMap(\.version).last }

  subscript(version: MigrationVersion) -> MigrationUnit? { units.first { $0.version == version } }

  /// Zero stands for the start.
  func version(typed text: String) throws -> MigrationVersion {
    let version = try MigrationVersion(typed: text)
    guard version == .zero || self[version] != nil else {
      throw CofferError(
        .notFound, "There is no migration \(version) in \(place).",
        hint: "`coffer status` lists them.")
    }
    return version
  }

  private func unit(_ name: MigrationName, path: String, contents: () throws -> [UInt8]) throws
    -> MigrationUnit
  {
    guard name.role != .code else {
      let error = CofferError(
        .historyMismatch,
        "\(path) is a migration in the service's own code, which is not in this process.",
        hint: "Let the service run it. In Swift, add it to `Migrations` under the same number.")
      return MigrationUnit(
        version: name.version, name: name.name, path: path, checksum: MigrationUnit.codeChecksum,
        up: .unusable(error), down: .unusable(error))
    }
    let text = try MigrationText(contents(), path: path)
    let up = try MigrationScript(text.up, path: path, kinds: kinds)
    // A marker with nothing under it is what a template leaves. A comment there says that it is meant.
    let down = text.down.flatMap { down in
      down.text.trimmed.isEmpty && !up.isEmpty
        ? nil
        : body { try MigrationScript(down.text, path: path, firstLine: down.line, kinds: kinds) }
    }
    return MigrationUnit(
      version: name.version, name: name.name, path: path, checksum: text.checksum, up: .sql(up),
      down: down)
  }

  private mutating func addDown(_ name: MigrationName, path: String, contents: [UInt8]) throws {
    guard let index = units.firstIndex(where: { $0.version == name.version }),
      units[index].down == nil
    else {
      throw CofferError(
        .invalidInput, "\(path) undoes no migration, or one that has a down part already.",
        hint: "Check its number.")
    }
    units[index].down = body {
      try MigrationScript(
        MigrationText(contents, path: path, isDown: true).up, path: path, kinds: kinds)
    }
  }

  private func body(_ parse: () throws -> MigrationScript) -> MigrationUnit.Body {
    do { return .sql(try parse()) } catch {
      return .unusable(error as? CofferError ?? CofferError(.invalidInput, "\(error)"))
    }
  }
}
