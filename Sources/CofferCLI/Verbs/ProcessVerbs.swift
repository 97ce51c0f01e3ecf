import Coffer

extension Verb {
  static let lock: Verb = Verb(
    name: "lock", summary: "Lock the running processes that have the vault open.",
    details: "It returns when their keys are wiped. It takes no passphrase.",
    example: "coffer lock --vault /var/lib/kiosk/vault"
  ) { invocation in
    let processes = try await VaultProcess.all(at: invocation.vaultPath)
    // Side by side, so that one's grace period does not keep another open.
    let locks = processes.map { process in Task { try await process.lock() } }
    try await report(locks, in: invocation)
  }

  static let unlock: Verb = Verb(
    name: "unlock", summary: "Unlock the running processes that have the vault open.",
    details: "The passphrase goes to each over its control socket. It exits 1 if there is none.",
    example: "coffer unlock --vault /var/lib/kiosk/vault"
  ) { invocation in
    let processes = try await VaultProcess.all(at: invocation.vaultPath)
    guard !processes.isEmpty else {
      throw CofferError(
        .notFound, "No process has the vault open.",
        hint: "Start the service first. Other verbs unlock by themselves.")
    }
    let passphrase =
      try Vault.hasPassphrase(at: invocation.vaultPath) ? PassphraseSource(invocation).read() : nil
    var unlocks: [Task<VaultProcess, any Error>] = []
    for process in processes {
      unlocks.append(Task { try await process.unlock(passphrase) })
      if case .failure(let error as CofferError) = await unlocks.last?.result,
        ExitStatus(error.code) == .wrongPassphrase
      {
        break
      }
    }
    try await report(unlocks, in: invocation)
  }

  static let wipe: Verb = Verb(
    name: "wipe", summary: "Destroy the vault's keys, then its files.",
    details: """
      It takes no passphrase, and cannot be undone. Running processes wipe their keys and close the
      vault. Backups and copies are not affected.
      """, example: "coffer wipe --yes"
  ) { invocation in
    try invocation.confirm("Destroy \(invocation.vaultPath) and all of its data, for good?")
    let wipe = try await Vault.wipe(at: invocation.vaultPath)
    try invocation.print(
      json: JSON([
        "wiped": .bool(true), "closed": .array(wipe.closedProcesses.map(\.json)),
        "unreached": .array(wipe.unreachedProcesses.map(\.json)),
      ]), text: "Wiped \(invocation.vaultPath.escapingControls).")
    guard !wipe.unreachedProcesses.isEmpty else { return }
    throw CofferError(
      .busy,
      "Process \(wipe.unreachedProcesses.map { "\($0.id)" }.joined(separator: ", ")) did not answer, and may still have keys in memory.",
      hint: "End it.")
  }

  private static func report(_ requests: [Task<VaultProcess, any Error>], in invocation: Invocation)
    async throws
  {
    var (done, status) = ([VaultProcess](), ExitStatus.done)
    for request in requests {
      do { done.append(try await request.value) } catch { status = Main.report(error) }
    }
    if !done.isEmpty || status == .done {
      try invocation.print(
        json: JSON(["processes": .array(done.map(\.json))]),
        text: done.isEmpty ? "No process has the vault open." : done.table.text)
    }
    if status != .done { throw status }
  }
}

extension VaultProcess {
  fileprivate var state: String { lockState?.description ?? "not-answering" }

  var json: JSON {
    JSON([
      "pid": JSON(Int(id)), "name": JSON(describing: name), "state": .text(state),
      "holds": JSON(holdCount), "has_lease": .bool(hasLease),
    ])
  }
}

extension [VaultProcess] {
  var table: TextTable {
    TextTable(
      header: ["process", "name", "state"],
      rows: map {
        [
          "\($0.id)", $0.name ?? "",
          $0.state + ($0.holdCount > 0 ? ", \(counted($0.holdCount, "hold"))" : ""),
        ]
      }, numeric: [0])
  }
}
