/// What to export, and how to protect it.
public struct ExportOptions: Sendable {
  /// How a text file is written. Later releases may add formats.
  public struct Format: Sendable, Hashable, CustomStringConvertible {
    /// The usual extension.
    public let description: String

    /// One SQLite or SQLCipher file.
    public static let database: Format = Format(description: "sqlite")
    /// One table, with a header and commas.
    public static let csv: Format = Format(description: "csv")
    /// Likewise, with tabs.
    public static let tsv: Format = Format(description: "tsv")
    /// One table or collection, an object to a line.
    public static let jsonLines: Format = Format(description: "jsonl")
    /// Likewise, as one array.
    public static let json: Format = Format(description: "json")

    package static let all: [Format] = [.database, .csv, .tsv, .jsonLines, .json]

    /// By a file's extension. One that names no other kind of file is a database's.
    package init(of path: String) throws {
      let others = ["sql", "xlsx", "xls", "ods", "xml", "txt", "html", "parquet", "zip", "gz"]
      if let other = others.first(where: { path.folded.hasSuffix(".\($0)") }) {
        throw CofferError(
          .invalidInput, "Coffer writes no .\(other) files.",
          hint:
            "Use one of these as the extension, or as \(either(swift: "`ExportOptions.format`", command: "--format")): \(Self.all.map(\.description).joined(separator: ", "))."
        )
      }
      self =
        path.folded.hasSuffix(".ndjson")
        ? .jsonLines : Self.all.first { path.folded.hasSuffix(".\($0)") } ?? .database
    }

    private init(description: String) { self.description = description }
  }

  /// With nil, the file's extension says.
  public var format: Format?
  /// With none, a database gets them all. A text file takes one table or view.
  public var tables: [String]
  /// A collection of records, in the place of a table.
  public var collection: String?
  /// A person, in the place of a table: all that an erasure of them would delete, as JSON.
  public var subject: Subject?

  /// Whether a database gets made-up values in the place of its sensitive and highly sensitive ones.
  public var isMasked: Bool = false

  /// The columns that a masked database has as they are.
  public var keptColumns: Set<ImportOptions.Column> = []

  /// Makes a database a SQLCipher 4 file.
  public var key: SQLCipherKey?
  /// Without a key, sensitive and highly sensitive data is exported only if this is set.
  public var allowsPlaintext: Bool
  /// Whether CSV text that a spreadsheet would run as a formula gets an apostrophe in front.
  public var guardsFormulas: Bool = true
  /// Whether to replace a file that exists.
  public var replaces: Bool = false
  /// Told how far it is.
  public var progress: WorkProgress.Handler?

  /// Options with these settings.
  public init(tables: [String] = [], key: SQLCipherKey? = nil, allowsPlaintext: Bool = false) {
    self.tables = tables
    self.key = key
    self.allowsPlaintext = allowsPlaintext
  }
}

extension Vault {
  /// Writes data to a file outside the vault, from one snapshot, and returns how many rows each table
  /// or collection had. The export is audited. The file appears only once it is whole, with mode 0600.
  ///
  /// ```swift
  /// try await vault.export(to: "shop.db", options: ExportOptions(key: SQLCipherKey(contentsOfFile: path)))
  /// ```
  ///
  /// A database has the schema and rows as one SQLite file would, and no records, files or keychain.
  /// For a text format, `-` is standard output.
  @discardableResult
  public func export(to path: String, options: ExportOptions) async throws -> [String: Int] {
    let format = try options.format ?? ExportOptions.Format(of: path)
    guard format == .database ? options.collection == nil : options.key == nil else {
      throw CofferError(
        .misuse,
        format == .database
          ? "A collection is exported as JSON or JSON Lines." : "Only a database can be encrypted.",
        hint: "Change the file's extension.")
    }
    try options.requireFit(for: format)
    try store.directory.requireOutside(path)
    let output = try await scheduler.workers.run {
      try OutputFile(path, replacing: options.replaces)
    }
    defer { output.discard() }
    var counts: [String: Int]?
    for attempt in 1...3 where counts == nil {
      // An unlock may still be merging. A vault that cannot be written must still be exported.
      await scheduler.mergeOrNotify()
      do {
        counts = try await scheduler.run(.pinnedRead) {
          try Self.export(as: format, to: output, at: path, options: options, in: $0)
        }
      } catch let error as CofferError where error == SetAsideEraser.stillSealed && attempt < 3 {
        // A locked process has appended since the merge. Nothing is written yet.
      }
    }
    try await scheduler.workers.run { try output.finish() }
    return counts ?? [:]
  }

  private static func export(
    as format: ExportOptions.Format, to output: OutputFile, at path: String, options: ExportOptions,
    in transaction: Transaction
  ) throws -> [String: Int] {
    let check = ExportCheck(options: options, transaction: transaction)
    if let subject = options.subject {
      return try SubjectExport(subject: subject, check: check, transaction: transaction).write(
        to: output)
    }
    if format == .database {
      return try DatabaseExport(options: options, check: check, transaction: transaction).write(
        to: output, at: path)
    }
    return try TextExport(options: options, format: format, check: check, db: Reader(transaction))
      .write(to: output)
  }
}

extension ExportOptions {
  package func requireFit(for format: Format) throws {
    guard subject == nil || format == .json && tables.isEmpty && collection == nil else {
      throw CofferError(
        .misuse, "A person is exported whole, as JSON.",
        hint: "Name a .json file, and no table or collection.")
    }
    guard !isMasked || format == .database else {
      throw CofferError(.misuse, "Only a database can be masked.", hint: "Name a .db file.")
    }
    guard isMasked || keptColumns.isEmpty else {
      throw CofferError(.misuse, "Only a masked export has columns to keep.")
    }
  }
}

/// The policy on exports. Nothing is written before it has let the data through, and other processes have
/// their turns from then on.
struct ExportCheck {
  let options: ExportOptions
  let transaction: Transaction

  /// `people` is the table of the one person whom it is about.
  func admit(_ sources: [(name: Name, classification: Classification)], about people: Name? = nil)
    throws
  {
    let guarded = sources.filter { $0.classification > .consumerGrade }
    var seen: Set<Name> = []
    let names = ((people.map { [$0] } ?? []) + guarded.map(\.name)).filter {
      seen.insert($0).inserted
    }
    let kept = options.keptColumns.map { "\($0.table).\($0.column)" }.sorted()
    let notes = [
      options.key == nil ? "plaintext" : "encrypted", people.map { "of one person in \($0)" },
      options.isMasked ? "masked" : nil,
      kept.isEmpty ? nil : "but for \(kept.joined(separator: " and ").prefix(400))",
    ]
    try transaction.withAuditLog {
      try requireProtection(of: guarded, isOnePerson: people != nil)
      try $0.record(
        .export, tables: names.map(\.description),
        note: notes.compactMap { $0 }.joined(separator: ", "))
    }
    try transaction.releaseLease()
  }

  private func requireProtection(
    of guarded: [(name: Name, classification: Classification)], isOnePerson: Bool
  ) throws {
    guard let highest = guarded.max(by: { $0.classification < $1.classification }),
      options.key == nil, !options.allowsPlaintext, !options.isMasked
    else { return }
    throw CofferError(
      .refused,
      "\(highest.name) is \(highest.classification), and the export would not be encrypted.",
      hint: isOnePerson
        ? "\(either(swift: "Set `allowsPlaintext`", command: "Say --plaintext"))."
        : "\(either(swift: "Set `allowsPlaintext`, or export a database with a `key`", command: "Say --plaintext, or export a database with --target-passphrase-file")).",
      table: highest.name.description)
  }

  static func object(named name: String, in schema: Schema) throws -> Catalog.Object {
    guard let object = schema[Name(name)], object.type != .index, !object.isImplied else {
      throw CofferError(
        .notFound, "The vault has no table \(name).",
        hint: name.closest(in: schema.catalog.tables.map(\.name.description)).map {
          "Did you mean \($0)?"
        })
    }
    return object
  }
}
