/// Makes a sound vault from the image of a damaged one. A file that passes every check is copied, and any other is rebuilt.
struct VaultRescue {
  let image: VaultImage
  let keys: KeySet
  let configuration: Vault.Configuration
  let progress: VaultJob.Progress

  func run(to path: String) throws -> Salvage {
    guard let catalog = try image.newestCatalog(with: keys) else {
      throw CofferError(
        .damaged,
        "No file has an authentic copy of the catalog left, so nothing says what the vault's tables are.",
        hint:
          "Restore a backup. \(either(swift: "`Vault.exportKeys`", command: "`coffer key export --all`")) gives the keys, for other tools."
      )
    }
    var found = Verification()
    try ImageCheck(image: image, keys: keys, configuration: configuration, progress: progress).run(
      against: catalog, into: &found)
    for problem in found.problems where problem.check == "zero-key" {
      throw CofferError(.damaged, problem.description)
    }
    let unsound = Set(
      found.problems.filter { !["policy", "log"].contains($0.check) }.compactMap(\.file))
    var salvage = Salvage()
    try VaultDirectory.filling(at: path, leaseWait: configuration.leaseTimeout) { directory in
      var broken: Set<Name> = []
      for compartment in catalog.compartments.sorted() {
        let file = try file(compartment, in: directory)
        let source = try? image.contents(of: compartment, key: file.key)
        if let message = try source?.image.brokenLog(before: 1) {
          salvage.losses.append(Salvage.Loss(in: compartment.fileName, message))
        }
        if let source, !unsound.contains(compartment.fileName) {
          try copy(source.image, key: file.key, to: file.entry)
          if image.uncleared.contains(compartment) {
            _ = try ScrubMarker(for: compartment, in: directory)
          }
          continue
        }
        let outcome = try FileRescue(
          source: source, target: file, schema: Schema(catalog),
          extensions: configuration.extensions,
          finding: found.problems.first {
            $0.check == "structure" && $0.file == compartment.fileName
              && $0.tables + $0.indexes == []
          }?.description,
          progress: progress
        ).run()
        salvage.rebuiltFiles.append(compartment.fileName)
        salvage.losses += outcome.losses
        broken.formUnion(outcome.broken)
      }
      if !salvage.rebuiltFiles.isEmpty
        || found.problems.contains(where: { $0.check == "foreign-keys" })
      {
        try mend(catalog, broken: broken, in: directory, noting: &salvage)
      }
      let isLogSound = !unsound.contains(VaultDirectory.auditName) && image.audit != nil
      if !isLogSound {
        salvage.losses.append(
          Salvage.Loss(
            in: VaultDirectory.auditName,
            "The audit log is damaged or missing, and the new vault begins another."))
      }
      try rescueAuditLog(
        to: directory, isSound: isLogSound, note: salvage.isWhole ? nil : "not everything was saved"
      )
      for compartment in catalog.compartments {
        try directory.database(compartment).open(.read).sync()
      }
      try directory.handle.sync()
      try directory.keybag.save(image.keybag)
    }
    // Several tables of one virtual table may tell of the same.
    var seen: Set<String> = []
    salvage.losses.removeAll { !seen.insert("\($0.file ?? "") \($0)").inserted }
    return salvage
  }

  private func file(_ compartment: Compartment, in directory: VaultDirectory) throws
    -> CompartmentFile
  {
    CompartmentFile(
      compartment: compartment, directory: directory, vaultID: image.keybag.vaultID,
      key: try keys.requireKey(for: compartment))
  }

  /// A failing disk may give other bytes the second time, so the pages are checked again.
  private func copy(_ source: FileImage, key: SecretBytes, to entry: DirectoryEntry) throws {
    let file = try entry.open(.create)
    try PageScan(source, key: key).copy(
      progress: {
        try progress(WorkProgress("Copying \(source.name)", $0, of: source.size, .bytes))
      },
      to: { try $0.withUnsafeBytes(file.append) })
  }

  /// Makes the files agree with each other, and signs a catalog that says so.
  private func mend(
    _ catalog: Catalog, broken: Set<Name>, in directory: VaultDirectory,
    noting salvage: inout Salvage
  ) throws {
    let sqlite = try file(.main, in: directory).open()
    defer { sqlite.close() }
    for compartment in catalog.compartments where compartment != .main {
      try file(compartment, in: directory).attach(to: sqlite)
    }
    try sqlite.add(configuration.extensions)
    try sqlite.enforceNothing()
    let pass = SalvagePass(sqlite: sqlite, vaultID: image.keybag.vaultID, catalog: catalog)
    let schema = Schema(catalog)
    let owners = Set(broken.filter { schema[$0]?.isImplied == true }.map(\.ownerIfShadow))
    try sqlite.withoutJournal(in: catalog.compartments.map(\.schemaName)) {
      for table in catalog.objects
      where table.isVirtualTable
        && (owners.contains(table.name)
          || table.isFullTextIndex && table.contentTable.map(broken.contains) == true)
      {
        pass.losses +=
          try table.compartment.map {
            try VirtualTableMending(table: table, home: $0, sqlite: sqlite).run()
          } ?? []
      }
      for feature in Vault.storedFeatures { try feature.mend(pass) }
      try sign(pass)
    }
    salvage.losses += pass.losses
    salvage.orphanedRows = max(0, pass.catalog.keptOrphans - catalog.keptOrphans)
  }

  private func sign(_ pass: SalvagePass) throws {
    var catalog = pass.catalog
    try Schema(catalog).misstoredTriggers.makeTemporary(in: &catalog, on: pass.sqlite)
    catalog.generation += 1
    for compartment in catalog.compartments where compartment.protection == .none {
      catalog.schemaDigests[compartment.fileName] = try CompartmentFile.schemaDigest(
        on: pass.sqlite, of: compartment)
    }
    guard
      let signed = try keys.withSigningKey({
        try SignedCatalog(catalog, vaultID: pass.vaultID, signingKey: $0)
      })
    else {
      throw CofferError.schemaNeedsUnlock
    }
    for compartment in catalog.compartments {
      try CompartmentFile.store(
        signed, generation: catalog.generation, on: pass.sqlite, in: compartment)
    }
  }

  /// A log that is not whole can prove nothing, so the new vault begins another. What is left stays beside that.
  private func rescueAuditLog(to directory: VaultDirectory, isSound: Bool, note: String?) throws {
    if let old = try? image.audit?.get() {
      let file = try
        (isSound
        ? directory.audit : directory.audit.appending(".damaged-\(Sodium.randomBytes(4).hex)"))
        .open(.create)
      try old.copy(progress: { _ in }, to: { try $0.withUnsafeBytes(file.append) })
      try file.sync()
    }
    let entry = AuditEntry(
      .salvage, at: configuration.now(),
      by: configuration.auditSettings.agent(in: directory.handle), note: note)
    guard isSound, let key = keys.auditLogKey else {
      return try AuditFile.create(at: directory.audit, keys: keys, first: entry)
    }
    try AuditFile.add(entry, at: directory.audit, key: key, limit: configuration.auditLimit)
  }
}
