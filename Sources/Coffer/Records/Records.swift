import FoundationEssentials

/// Schemaless records in named collections, each kept in the compartment of its class.
///
/// ```swift
/// let receipt = try await vault.records.put(ticket, in: "tickets", options: RecordOptions(about: .owner))
/// let again = try await vault.records.get(Ticket.self, id: receipt.id, in: "tickets")
/// ```
public struct Records: Sendable {
  package static let sizeLimit: Int = 64 << 20

  fileprivate let vault: Vault

  /// Classifies `record` and stores it, in the place of any that has this id.
  ///
  /// If its class changes, it moves in one commit and leaves nothing behind. With no `id` it gets
  /// a new UUID. With one, every compartment that may hold the old record must be open.
  @discardableResult
  public func put(
    _ record: some Encodable, in collection: String, id: String? = nil,
    options: RecordOptions = RecordOptions()
  ) async throws -> RecordReceipt {
    let declared = (type(of: record) as? any Classified.Type)?.classification
    return try await put(
      JSON(encoding: record), declared: declared, in: collection, id: id, options: options)
  }

  /// Like `put(_:in:id:options:)`, for JSON text. Its keys keep their order, and its numbers every digit.
  @discardableResult
  public func put(
    json: String, in collection: String, id: String? = nil, options: RecordOptions = RecordOptions()
  )
    async throws -> RecordReceipt
  {
    try await put(
      JSON(parsing: Array(json.utf8)), declared: nil, in: collection, id: id, options: options)
  }

  /// The record with this id; nil if there is none. If it may be in a closed compartment, this
  /// throws `locked`.
  public func get(id: String, in collection: String) async throws -> Record? {
    try await with(collection, .read) { try $0.find(id)?.record }
  }

  /// The record with this id, decoded.
  public func get<T: Decodable>(_ type: T.Type, id: String, in collection: String) async throws
    -> T?
  {
    try await get(id: id, in: collection)?.decode(type)
  }

  /// The records in the open compartments, by id. `after` and `limit` take them a page at a time.
  public func list(_ collection: String, after id: String? = nil, limit: Int = .max) async throws
    -> RecordListing
  {
    try await with(collection, .read) { table in
      try table.requireOpen(table.closedHomes.filter { table.connection.faults[$0] != nil })
      return RecordListing(
        records: try table.list(after: id, limit: max(0, limit)),
        isPartial: !table.closedHomes.isEmpty)
    }
  }

  /// Deletes a record, and returns whether there was one. Throws `locked` as `get` does.
  @discardableResult
  public func delete(id: String, in collection: String) async throws -> Bool {
    try await with(collection, .write) { table in try table.find(id).map(table.delete) != nil }
  }

  private func put(
    _ content: JSON, declared: Classification?, in collection: String, id: String?,
    options: RecordOptions
  )
    async throws -> RecordReceipt
  {
    guard (1...1_024).contains(id?.utf8.count ?? 1), content.text.utf8.count <= Self.sizeLimit
    else {
      throw CofferError(
        .invalidInput,
        "A record has at most \(Self.sizeLimit >> 20) MiB, and its id 1 to 1,024 bytes.")
    }
    let (classifier, placement, now) = (
      vault.configuration.classifier, vault.placement, vault.configuration.now()
    )
    let job = await vault.scheduler.workers.perform {
      // The id and the subject are stored beside it, and may be an address or a card number.
      let labels = [("its id", id), ("its subject", options.subject?.key)].flatMap { field, text in
        classifier.kinds(in: text ?? "").map { Finding($0, .value, in: field) }
      }
      return RecordPut(
        collection: collection, id: id ?? UUID().uuidString.lowercased(), isNew: id == nil,
        content: content,
        findings: classifier.findings(in: content, of: collection) + labels, declared: declared,
        options: options,
        placement: placement, now: now)
    }
    while true {
      switch try await with(collection, .write, { try job.run(on: $0.connection) }) {
      case .needs(let compartment):
        try await add(compartment, to: collection)
      case .stored(let verdict, let left):
        try await vault.scheduler.emptyLogs(of: Set([left].compactMap { $0 }), in: vault.store)
        return RecordReceipt(id: job.id, verdict: verdict)
      }
    }
  }

  /// The signed catalog says where a collection has records, so that a locked vault knows what it
  /// cannot see, and the device key cannot hide any.
  private func add(_ compartment: Compartment, to collection: String) async throws {
    _ = try vault.store.layout.file(compartment)
    try await vault.scheduler.run(.schemaChange(using: [compartment])) { transaction in
      var (catalog, attached) = try transaction.withConnection { ($0.schema.catalog, $0.attached) }
      catalog.collections[collection] = Set(catalog.collections[collection] ?? []).union([
        compartment
      ]).sorted()
      catalog.compartments = attached
      catalog.generation += 1
      try transaction.commit(with: catalog)
    }
  }

  private func with<T: Sendable>(
    _ collection: String, _ kind: Transaction.Kind,
    _ body: @escaping @Sendable (RecordTable) throws -> T
  ) async throws -> T {
    guard (1...64).contains(collection.count),
      collection.allSatisfy({ $0.isASCII && ($0.isLetter || $0.isNumber || "_-.".contains($0)) }),
      vault.configuration.classifier.kinds(in: collection).isEmpty
    else {
      throw CofferError(
        .invalidInput,
        "A collection's name has 1 to 64 letters, digits, dots, dashes or underscores, and no personal data."
      )
    }
    return try await vault.scheduler.run(kind) { transaction in
      try transaction.withConnection {
        try body(RecordTable(collection: collection, connection: $0))
      }
    }
  }
}

extension Vault {
  /// The vault's schemaless records.
  public var records: Records { Records(vault: self) }
}
