/// The steps of a change to the ways in: check who asks, do what is slow with no lock held, and then commit.
extension Vault {
  /// A passphrase or a recovery key that has proved right. Using it again costs nothing.
  struct Authority: Sendable {
    let secret: Passphrase?
    /// Nil in a vault that the device key opens.
    let slot: KeySlot?
  }

  /// Throws unless it is a person's passphrase, or the recovery key. A wrong one is counted.
  @discardableResult
  func authorize(_ passphrase: Passphrase?) async throws -> Authority {
    try passphrase?.requirePerson()
    let passphrase = await keyring.preparing(passphrase)
    return try await lifecycle.exclusively { [store, keyring] in
      try store.audit.notingFailure {
        try keyring.withAllKeys(passphrase) { Authority(secret: passphrase, slot: $0.slot) }
      }
    }
  }

  /// Stores what `change` makes of the keybag, unless that is nil. Then it destroys the TPM's secrets that are no longer needed.
  func changeKeybag(
    with passphrase: Passphrase?, as event: AuditEntry.Event, note: String? = nil,
    _ change: @escaping @Sendable (Keybag, Keybag.Unlocked) throws -> Keybag?
  ) async throws {
    let unused = try await lifecycle.exclusively { [store, keyring] in
      try store.audit.notingFailure {
        var unused: [OwnedCell] = []
        try keyring.change(with: passphrase) { keybag, unlocked, save in
          store.audit.open(with: unlocked.keys)
          if let changed = try change(keybag, unlocked) {
            try save(changed)
            store.audit.recordOrNotify(event, note: note, slot: unlocked.keys.slot)
          }
          // The change stands whatever becomes of this, and the next one looks again.
          unused = (try? OwnedCell.unused(in: store.directory, by: keyring.keybag)) ?? []
        }
        return unused
      }
    }
    for cell in unused { await discard(cell) }
  }

  /// Makes what needs a new cell, or does without if the chip's owner allows none, and then commits it.
  func withNewCell<Made>(
    on status: TPM.Status, make: (TPMCell?) async throws -> Made,
    commit: (Made) async throws -> Void
  ) async throws -> Made {
    let cell = status.canDefineCells ? TPMCell(onChip: status.identity) : nil
    let claim = try await lifecycle.exclusively { [directory] in
      try cell.map { try OwnedCell(claiming: $0, in: directory) }
    }
    defer { claim?.release() }
    let made: Made
    do {
      made = try await make(cell)
    } catch {
      if let claim { await discard(claim) }
      throw error
    }
    do {
      try await commit(made)
    } catch {
      // The cell stays until a later change has seen that no keybag needs it. After a wipe, none will come.
      if let claim, claim.isWiped { await discard(claim) }
      throw error
    }
    return made
  }

  func chipStatus() async throws -> TPM.Status {
    try await scheduler.workers.run { [keyring] in try keyring.tpm.driver.status() }
  }

  /// Runs `body`, which sets a bound passphrase. Someone who has given the recovery key needs no hint to use that.
  func namingTheWayOut<T>(for authority: Authority, _ body: () async throws -> T) async throws -> T
  {
    do {
      return try await body()
    } catch var error as CofferError
      where error.isFromTPM && authority.slot == .recovery && isBoundToTPM
    {
      error.hint =
        "\(either(swift: "`unbindFromTPM`", command: "`coffer tpm unbind`")) needs no chip, and sets a passphrase with the recovery key."
      throw error
    }
  }

  private func discard(_ cell: OwnedCell) async {
    do {
      _ = try await scheduler.workers.run { [keyring] in try cell.destroy(with: keyring.tpm) }
    } catch {
      configuration.onNotice(
        Notice(
          .tpmTrouble,
          "A secret that the vault no longer needs may stay in the TPM, and old copies may still open there. "
            + "\((error as? CofferError)?.message ?? "\(error)") If that chip was cleared or is gone for good, remove \(cell.path)."
        ))
    }
    cell.release()
  }

  /// The slot whose passphrase `authority` may set: its own, or any that the recovery key names.
  func slotToSet(by authority: Authority) throws -> String {
    if let slot = authority.slot, slot.kind == .passphrase { return slot.name }
    let people = keyring.keybag.slots.filter { $0.kind == .passphrase }
    guard let slot = try authority.secret?.slot.map(keyring.keybag.slot(named:)), slot != .recovery
    else {
      if people.count <= 1 || people.contains(where: { $0.name == KeySlot.main.name }) {
        return people.count == 1 ? people[0].name : KeySlot.main.name
      }
      throw CofferError(
        .invalidInput,
        "The vault has several passphrases, and the recovery key does not say which to set.",
        hint:
          "Name one, with \(either(swift: "`Passphrase.inSlot`", command: "--slot")): \(people.map(\.name).joined(separator: ", "))."
      )
    }
    guard !slot.isUnattended else { throw slot.opensAnotherWay }
    return slot.name
  }
}
