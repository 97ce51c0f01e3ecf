/// What a check of a whole vault found.
public struct Verification: Sendable {
  /// One thing that is wrong.
  public struct Problem: Sendable, Equatable, CustomStringConvertible {
    /// The check that found it: `keybag`, `zero-key`, `catalog`, `pages`, `structure`, `foreign-keys`, `policy` or `audit`.
    public let check: String
    /// The file, relative to the vault, if it is in one.
    public let file: String?
    /// What is wrong. It holds no stored value.
    public let description: String
  }

  /// Empty if the vault is sound.
  public internal(set) var problems: [Problem] = []
  /// How many pages were read.
  public internal(set) var pageCount: Int = 0

  /// Whether nothing is wrong.
  public var isSound: Bool { problems.isEmpty }

  /// Notes what `body` finds. An error that says nothing of the vault, such as a cancellation, goes on.
  @discardableResult
  mutating func attempt<T>(_ check: String, in file: String?, _ body: () throws -> T) throws -> T? {
    do {
      return try body()
    } catch let error as CofferError
      where [.damaged, .notEncrypted, .unsupportedFormat, .constraint, .refused, .notFound]
      .contains(error.code)
    {
      problems.append(Problem(check: check, file: file, description: error.message))
      return nil
    }
  }
}

extension Vault {
  /// Checks the vault at `path`: both copies of its keybag, every page, each file's structure, the
  /// foreign keys, the policy and the audit log. Processes that have it open wait only for a moment.
  ///
  /// It throws only if it cannot check at all, as for a wrong passphrase. Like any unlock it restores a
  /// damaged copy of the keybag from its twin.
  public static func verify(
    at path: String, passphrase: Passphrase?, configuration: Configuration = Configuration(),
    progress: WorkProgress.Handler? = nil
  ) async throws -> Verification {
    try await verify(
      VaultDirectory.opening(path), passphrase: passphrase, configuration: configuration,
      progress: progress)
  }

  private static func verify(
    _ directory: VaultDirectory, passphrase: Passphrase?, configuration: Configuration,
    progress: WorkProgress.Handler?
  ) async throws -> Verification {
    let mended = Monitor([Verification.Problem]())
    var settings = configuration.forMaintenance
    settings.onNotice = { notice in
      guard notice.kind == .keybagMended || notice.kind == .keybagNotMended else {
        return notice.kind == .compartmentUnusable ? () : configuration.onNotice(notice)
      }
      mended.update {
        $0.append(Verification.Problem(check: "keybag", file: nil, description: notice.description))
      }
    }
    let vault = try await WorkerPool().run { [settings] in
      try open(directory, configuration: settings)
    }
    await vault.lifecycle.awaitOpening()
    let pinning = await Task {
      let passphrase = await vault.keyring.preparing(passphrase)
      try await WorkerPool().run {
        try Pin.waitForReads(in: directory, upTo: configuration.leaseTimeout)
      }
      return try await vault.lifecycle.exclusively {
        try PinnedVault(vault, passphrase: passphrase)
      }
    }.result
    await vault.close()
    let pinned = try pinning.get()
    var verification = try await WorkerPool().runCancellable { check in
      try pinned.verify {
        try check()
        progress?($0)
      }
    }
    verification.problems = mended.read { $0 } + verification.problems
    return verification
  }

  /// As `verify(at:passphrase:configuration:progress:)`.
  public func verify(with passphrase: Passphrase?, progress: WorkProgress.Handler? = nil)
    async throws -> Verification
  {
    try await Self.verify(
      directoryToMaintain(), passphrase: passphrase, configuration: configuration,
      progress: progress)
  }
}
