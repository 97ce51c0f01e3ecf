extension Vault {
  /// The newest entries of the audit log, oldest first. Works while locked, given the device key.
  public func auditLog(limit: Int = .max) async throws -> [AuditEntry] {
    try await scheduler.workers.run { [store] in
      try store.audit.reading { try $0.entries(limit: max(0, limit)) }
    }
  }

  /// Checks that no entry of the audit log was altered, removed or made up, and returns how many
  /// there are. Throws `damaged` otherwise.
  ///
  /// It takes the passphrase, because the seed that could forge the log is never kept in memory.
  @discardableResult
  public func verifyAuditLog(with passphrase: Passphrase?) async throws -> Int {
    // A rotation between the two steps would leave the log under another seed.
    try await store.lease.withoutHandOver { try await verifyAuditLogWithLease(passphrase) }
  }

  private func verifyAuditLogWithLease(_ passphrase: Passphrase?) async throws -> Int {
    let keyring = keyring
    let audit = store.audit
    let limit = configuration.auditLimit
    let seed = try await lifecycle.exclusively {
      try audit.notingFailure {
        try keyring.withAllKeys(passphrase) { keys in
          audit.open(with: keys)
          return keys.auditSeed
        }
      }
    }
    guard let seed else { throw AuditFile.altered("has no seed") }
    return try await scheduler.workers.run {
      try wipingStack { try audit.reading { try $0.verify(seed: seed, limit: limit) } }
    }
  }
}
