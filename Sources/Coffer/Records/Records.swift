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
      JSONText(encoding: record), declared: declared, in: collection, id: id, options: options)
  }

  /// Like `put(_:in:id:options:)`, for JSON text. Its keys keep their order, and its numbers every digit.
  @discardableResult
  public func put(
    json: String, in collection: String, id: String? = nil, options: RecordOptions = RecordOptions()
  )
    async throws -> RecordReceipt
  {
    let content = try await vault.scheduler.workers.run { try JSONText(parsing: Array(json.utf8)) }
    return try await put(content, declared: nil, in: collection, id: id, options: options)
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
    _ content: JSONText, declared: Classification?, in collection: String, id: String?,
    options: RecordOptions
  )
    async throws -> RecordReceipt
  {
    let maker = maker(for: collection, options: options)
    let job = try await vault.scheduler.workers.run {
      try maker.put(content, id: id, declared: declared)
    }
    return try await write(to: collection) { transaction in
      let (verdict, left) = try transaction.withConnection(job.run)
      return (RecordReceipt(id: job.id, verdict: verdict), left)
    }
  }

  func maker(for collection: String, options: RecordOptions) -> RecordPut.Maker {
    RecordPut.Maker(
      collection: collection, options: options, classifier: vault.configuration.classifier,
      placement: vault.placement, now: vault.configuration.now())
  }

  /// Runs `body` again after each compartment that it turns out to need, then removes the traces of
  /// records from the compartments that they left.
  func write<T: Sendable>(
    to collection: String,
    _ body: @escaping @Sendable (Transaction) throws -> (result: T, left: Set<Compartment>)
  ) async throws -> T {
    try validate(collection)
    while true {
      do {
        let (result, traces) = try await vault.scheduler.run(.write) { transaction in
          let (result, left) = try body(transaction)
          let weaker = left.filter { $0.classification < .highlySensitive }
          var traces = try transaction.withConnection {
            try $0.scrub(weaker.map { (RecordTable.name, $0) })
          }
          traces.logs.formUnion(left)
          return (result, traces)
        }
        await vault.scheduler.remove(traces)
        return result
      } catch let need as RecordPut.NeedsCompartment {
        try await add(need.compartment, to: collection)
      }
    }
  }

  /// The signed catalog says where a collection has records, so that a locked vault knows what it
  /// cannot see, and the device key cannot hide any.
  private func add(_ compartment: Compartment, to collection: String) async throws {
    try await vault.scheduler.addToCatalog(compartment) { catalog in
      catalog.collections[collection] = Set(catalog.collections[collection] ?? []).union([
        compartment
      ]).sorted()
    }
  }

  private func validate(_ collection: String) throws {

    guard (1...64).contains(collection.count),
      collection.allSatisfy({ $0.isASCII && ($0.isLetter || $0.isNumber || "_-.".contains($0)) }),
      vault.configuration.classifier.kinds(in: collection).isEmpty
    else {
      throw CofferError(
        .invalidInput,
        "A collection's name has 1 to 64 letters, digits, dots, dashes or underscores, and no personal data."
      )
    }
  }

  private func with<T: Sendable>(
    _ collection: String, _ kind: Transaction.Kind,
    _ body: @escaping @Sendable (RecordTable) throws -> T
  ) async throws -> T {
    try validate(collection)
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
