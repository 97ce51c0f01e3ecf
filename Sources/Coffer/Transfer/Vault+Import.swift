/// How to classify what an import brings in.
public struct ImportOptions: Sendable {
  /// The class of each table, by name.
  public var classifications: [String: Classification]
  /// The class of the other tables.
  public var defaultClassification: Classification?
  /// Whether to take rows whose foreign key has no parent row, instead of refusing the import.
  public var keepsOrphans: Bool = false
  /// Called now and then, on another thread, with a table's name and its rows copied so far.
  public var progress: (@Sendable (_ table: String, _ rows: Int) -> Void)?

  /// Options with these classes.
  public init(
    classifications: [String: Classification] = [:], defaultClassification: Classification? = nil
  ) {
    self.classifications = classifications
    self.defaultClassification = defaultClassification
  }
}

/// A table that an import brought in.
public struct ImportedTable: Sendable, Equatable {
  /// Its name.
  public let name: String
  /// Where it now lives.
  public let compartment: Compartment
  /// How many rows came in.
  public let rowCount: Int
}

extension Vault {
  /// Copies a SQLite database into the vault: all of it, or nothing. The source is not changed.
  ///
  /// The copy is compared with the source, value by value, before it commits.
  ///
  /// ```swift
  /// let options = ImportOptions(
  ///   classifications: ["customers": .sensitive], defaultClassification: .consumerGrade)
  /// try await vault.importDatabase(at: "shop.sqlite", options: options)
  /// ```
  @discardableResult
  public func importDatabase(at path: String, options: ImportOptions = ImportOptions()) async throws
    -> [ImportedTable]
  {
    let (placement, directory) = (placement, store.layout.directory)
    let job = try await scheduler.workers.run {
      guard try !directory.contains(path) else {
        throw CofferError(.invalidInput, "\(path) is inside the vault.", hint: "Move it out first.")
      }
      return try DatabaseImport(path, options: options, placement: placement)
    }
    return try await scheduler.run(.schemaChange(using: job.compartments), job.run)
  }
}
