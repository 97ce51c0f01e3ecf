import FoundationEssentials

/// Stores one record in the compartment of its class, and takes it out of any other.
struct RecordPut: Sendable {
  enum Outcome {
    /// `left` is the weaker compartment that it moved out of.
    case stored(Verdict, left: Compartment?)
    /// The catalog must first say that the collection uses this compartment.
    case needs(Compartment)
  }

  let collection: String
  let id: String
  let isNew: Bool
  let content: JSON
  /// By its content alone.
  let findings: [Finding]
  /// By its type.
  let declared: Classification?
  let options: RecordOptions
  let placement: Placement
  let now: Date

  func run(on connection: VaultConnection) throws -> Outcome {
    let table = RecordTable(collection: collection, connection: connection)
    try refuseProhibited()
    let old = isNew ? nil : try table.find(id)
    let about = options.about ?? old?.about ?? .others
    let floor = [declared, old?.floor, options.classification].compactMap { $0 }.max()
    let verdict = Verdict(
      findings + (floor.map { [Classifier.declaration($0)] } ?? []), about: about)
    let retention = options.retention ?? old?.retention
    try check(verdict, retention: retention)

    let home = try placement.compartment(
      for: RecordTable.label(collection), verdict.classification, nil)
    guard table.homes.contains(home) else { return .needs(home) }
    try table.requireOpen([home])
    let subject = try options.subject.map { try $0.resolved(in: connection.schema) } ?? old?.subject
    let expiry = try options.retention.map(expiry) ?? old?.record.expiry
    if let old { try table.delete(old) }
    try table.insert(
      RecordTable.Stored(
        record: Record(
          id: id, classification: home.classification, expiry: expiry, json: content.text),
        home: home, about: about, floor: floor, retention: retention, subject: subject))
    guard let left = old?.home, left != home else { return .stored(verdict, left: nil) }
    if left.classification < home.classification {
      try connection.rewrite([(RecordTable.name, left)])
    }
    return .stored(verdict, left: left)
  }

  // The audit log gets a refusal's message. A record's keys may be people's names, so they are
  // only in the hint.
  private func refuseProhibited() throws {
    guard let finding = findings.first(where: { $0.kind.classification == nil }) else { return }
    throw CofferError(
      .refused, "The record has \(finding.kind) data, which is never stored.",
      hint: "Leave out \(finding.field ?? "that")"
        + (finding.kind == .password ? ", or store a token or a password hash." : "."),
      table: collection)
  }

  private func check(_ verdict: Verdict, retention: RecordOptions.Retention?) throws {
    let reason = verdict.findings.first.map { " Found: \($0)." } ?? ""
    if let asked = options.classification, asked < verdict.classification {
      throw CofferError(
        .refused, "The record is \(verdict.classification), and cannot be kept as \(asked).",
        hint: "Leave the class out, or ask for a higher one." + reason, table: collection)
    }
    guard verdict.classification != .highlySensitive || retention != nil else {
      throw CofferError(
        .refused, "The record is highly sensitive, so it must say how long it is kept.",
        hint: "Give it a retention, such as --retain 90d or --retain forever." + reason,
        table: collection)
    }
  }

  private func expiry(_ retention: RecordOptions.Retention) throws -> Date? {
    guard case .days(let days) = retention else { return nil }
    guard (1...365_000).contains(days) else {
      throw CofferError(.invalidInput, "A retention is 1 to 365,000 days, or forever.")
    }
    return now + Double(days) * 86_400
  }
}
