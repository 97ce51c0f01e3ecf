import FoundationEssentials

/// Stores one file, a few chunks to a transaction.
///
/// One task has it, and awaits each piece of work that it hands to another thread.
final class FileUpload: @unchecked Sendable {
  private static let chunksPerWrite: Int = 16

  private let files: Files
  private let name: String
  private let options: FileOptions
  private let home: Compartment
  private let replaced: FileTable.Stored?
  private let id: Int64 = .random(in: 1 ... .max)
  private var inspector: StreamGuard
  private var chunks: [Data] = []
  private var chunksWritten: Int = 0
  private var size: Int = 0

  init(_ name: String, options given: FileOptions, to files: Files) async throws {
    let options = try await Self.raising(given, forSubjectOf: name, in: files)
    let vault = files.vault
    let classifier = files.vault.configuration.classifier
    self.name = name
    self.options = options
    _ = try options.retention?.expiry(from: vault.configuration.now())
    let allowed = try options.exceptions.map {
      try TablePolicy.Exception(kind: $0.description, column: "", among: classifier.knownKinds).kind
    }
    inspector = StreamGuard(options.classification, allowed: Set(allowed), classifier: classifier)
    home = try await vault.store.lease.withoutHandOver {
      try vault.store.audit.countingRefusal {
        try NameIndex.validate(name, as: "A file's name", options.classification, by: classifier)
        return try Self.home(options, vault.placement)
      }
    }
    try await vault.scheduler.createFileIfNeeded(for: home)
    self.files = files.holding(for: home)
    // Before the stream is consumed for nothing.
    replaced = try await self.files.with(.read, countsAsActivity: false) { [home] table in
      try table.connection.requireAttached(home)
      _ = try options.subject?.resolved(in: table.connection.schema)
      return try table.find(name)
    }
  }

  func add(_ piece: Data) async throws {
    var rest = piece[...]
    while !rest.isEmpty {
      if chunks.last?.count ?? FileTable.chunkSize == FileTable.chunkSize {
        if chunks.count == Self.chunksPerWrite { try await write(isLast: false) { _ in } }
        chunks.append(Data(capacity: FileTable.chunkSize))
      }
      let part = rest.prefix(FileTable.chunkSize - chunks[chunks.count - 1].count)
      chunks[chunks.count - 1].append(part)
      rest = rest.dropFirst(part.count)
      size = size + part.count
    }
  }

  func finish() async throws -> ProtectedFile {
    let now = Date(
      timeIntervalSince1970: files.vault.configuration.now().timeIntervalSince1970.rounded(.down))
    let file = ProtectedFile(
      name: name, size: size, compartment: home, modified: now,
      expiry: try options.retention.map { try $0.expiry(from: now) } ?? replaced?.file.expiry)
    let traces = try await write(isLast: true) {
      [id, options, placement = files.vault.placement] table in
      // The passphrase may have been removed meanwhile.
      _ = try Self.home(options, placement)
      _ = try table.find(file.name)
      let old = try table.select("name = ?", [.text(file.name)])
      try table.delete(old)
      try table.publish(FileTable.Stored(id: id, file: file))
      let left = Set(old.map(\.file.compartment)).subtracting([file.compartment])
      return try table.connection.scrub(left.map { (FileTable.name, $0) })
    }
    chunksWritten = 0
    await files.vault.scheduler.remove(traces, isUnderHold: files.hold != nil)
    return file
  }

  /// What this cannot remove, as after a lock, a later purge does.
  func abandon() async {
    forget()
    guard chunksWritten > 0 else { return }
    await Task { [files, id, home] in
      _ = try? await files.with(.write, countsAsActivity: false) { try $0.delete(id, in: home) }
    }.value
  }

  /// A file about a person is at least sensitive, if the table of such people is. It keeps its protection.
  private static func raising(_ options: FileOptions, forSubjectOf name: String, in files: Files)
    async throws -> FileOptions
  {
    guard options.classification == .consumerGrade else { return options }
    let isPersonal = try await files.with(.read, countsAsActivity: false) { table in
      guard let subject = try options.subject ?? table.find(name)?.subject else { return false }
      let people = table.connection.schema.compartment(of: Name(subject.table))
      return people?.classification ?? .consumerGrade > .consumerGrade
    }
    guard isPersonal else { return options }
    var raised = options
    raised.protection = try home(options, files.vault.placement).protection
    raised.classification = .sensitive
    return raised
  }

  private static func home(_ options: FileOptions, _ placement: Placement) throws -> Compartment {
    try placement.compartment(
      for: FileTable.label, options.classification, options.protection,
      wording: StoragePolicy.Wording(subject: "The file"))
  }

  private func write<T: Sendable>(
    isLast: Bool, then body: @escaping @Sendable (FileTable) throws -> T
  ) async throws -> T {
    defer { forget() }
    try await files.vault.scheduler.workers.run { [self] in
      try files.vault.store.audit.countingRefusal {
        for index in chunks.indices {
          try inspector.inspect(chunks[index], isLast: isLast && index == chunks.count - 1)
        }
      }
    }
    let result = try await files.with(.write, countsAsActivity: isLast) { [self] table in
      if chunksWritten == 0 {
        try table.begin(
          id, in: home, writer: files.vault.peers.name,
          subject: options.subject ?? replaced?.subject)
      }
      try table.add(chunks, to: id, from: chunksWritten, in: home)
      return try body(table)
    }
    chunksWritten += chunks.count
    return result
  }

  /// These copies are Coffer's own to wipe.
  private func forget() {
    for index in chunks.indices { chunks[index].resetBytes(in: 0..<chunks[index].count) }
    chunks = []
  }
}

/// The value guard, for contents that come in pieces.
private struct StreamGuard {
  private static let longestCarry: Int = 4_096

  private let classification: Classification
  private let allowed: Set<String>
  private let classifier: Classifier
  /// The unfinished line at the end of the last piece: cut, a value could hide or seem to be another.
  private var carry: SecretBytes?

  init(_ classification: Classification, allowed: Set<String>, classifier: Classifier) {
    self.classification = classification
    self.allowed = allowed
    self.classifier = classifier
  }

  mutating func inspect(_ piece: Data, isLast: Bool) throws {
    let earlier = carry
    let window = SecretBytes(capacity: (earlier?.count ?? 0) + piece.count) { buffer in
      earlier?.withOwnBytes { buffer.copyMemory(from: $0) }
      piece.copyBytes(to: UnsafeMutableRawBufferPointer(rebasing: buffer[(earlier?.count ?? 0)...]))
      return buffer.count
    }
    let found = window.withOwnBytes { bytes in
      let tail = bytes.suffix(Self.longestCarry)
      let boundary = tail.lastIndex { $0 < 32 } ?? tail.lastIndex { ",;\"".utf8.contains($0) }
      let end = isLast ? bytes.count : boundary ?? bytes.count
      carry = SecretBytes(copying: bytes[end...])
      return classifier.proofs(in: UnsafeRawBufferPointer(rebasing: bytes[..<end]))
    }
    guard
      let kind = found.first(where: {
        !allowed.contains($0.description) && $0.classification.map { $0 > classification } ?? true
      })
    else { return }
    throw CofferError(
      .refused,
      "The file holds \(kind) data, which is \(kind.classification.map { "\($0), not \(classification)" } ?? "never stored").",
      hint: (kind.classification.map { "Store it as \($0). " } ?? "")
        + "If it is something else, allow it: --allow \(kind).")
  }
}
