import FoundationEssentials

/// What a vault holds and where: its schema as one database would have it, each table's policy,
/// and the migration history. It is stored as signed JSON; docs/format.md is the specification.
struct Catalog: Codable, Sendable {
  static let currentFormat: Int = 1

  /// A row of `sqlite_schema`, had the vault been one file.
  struct Object: Codable, Sendable {
    let type: ObjectType
    let name: Name
    let table: Name
    /// Nil for an index that SQLite made by itself.
    let sql: String?
    /// The file that has it. Nil for views, and for triggers that reach beyond one file: each
    /// connection installs those as temporary objects.
    var compartment: Compartment?
    /// Whether SQLite makes it along with another object, as it does a full-text index's tables.
    var isImplied: Bool
  }

  struct Migration: Codable, Sendable {
    let version: String
    var name: String
    /// Nil for one that another tool applied, until its file has been seen.
    var checksum: String?
    let appliedAt: String
    /// The class that it gave to tables with no directive.
    var defaultClass: Classification?
    /// The rules that it changed or dropped, as they were, for its rollback.
    var earlierRules: [TablePolicy]?
  }

  /// What an imported history table says besides single versions.
  struct Inheritance: Codable, Sendable {
    /// Every migration up to this one counts as applied.
    var through: String?
    /// One that the other tool began and did not finish.
    var unfinished: String?
  }

  /// Adding a file takes the passphrase, so those that can be written while locked are made with
  /// the vault. Without a passphrase the sensitive one waits, so that its key can still be renewed.
  static func firstCompartments(hasPassphrase: Bool) -> [Compartment] {
    [.main, .ordinary] + (hasPassphrase ? [Compartment(.sensitive, .untilFirstUnlock)] : [])
  }

  var format: Int = Catalog.currentFormat
  /// Counts changes. Every compartment records it, so an older catalog cannot be put back.
  var generation: Int = 1
  /// The compartments that have a file.
  var compartments: [Compartment]
  var objects: [Object] = []
  var tables: [TablePolicy] = []
  /// The foreign keys between compartments. SQLite enforces the others.
  var foreignKeys: [ForeignKey] = []
  /// In the order in which they were applied.
  var migrations: [Migration] = []
  /// By name, the checksum of each repeatable migration when it last ran.
  var repeatables: [String: String] = [:]
  var inheritance: Inheritance?
  /// The triggers that may copy data to a lower class, each with its reason.
  var declassifiedTriggers: [String: String] = [:]
  /// For each collection of records, the compartments beyond `ordinary` that it has used.
  var collections: [String: [Compartment]] = [:]
  /// By file name, a digest of the schema in each file that the device key opens.
  var schemaDigests: [String: String] = [:]
  /// How many rows an import was told to keep although their parent rows are missing.
  var keptOrphans: Int = 0
  /// By file name, the public key that seals appends for each `complete-unless-open` compartment.
  var appendKeys: [String: Data] = [:]

  /// Those with `backup exclude`, and the full-text indexes of their words.
  var tablesLeftOutOfBackups: [Object] {
    let marked = Set(tables.filter { $0.isLeftOutOfBackups == true }.map(\.name))
    return objects.filter {
      $0.type == .table
        && (marked.contains($0.name)
          || $0.isFullTextIndex && $0.contentTable.map(marked.contains) == true)
    }
  }
}
