import CofferCore

/// Where each classification may be stored. A service can tighten it, and cannot loosen it.
///
/// ```swift
/// var configuration = Vault.Configuration()
/// configuration.policy.require(.complete, for: .sensitive)
/// ```
public struct StoragePolicy: Sendable, Equatable {
  private var required: [Classification: ProtectionClass] = [:]

  /// When highly sensitive data closes before the vault locks.
  public enum Closing: Sendable, Equatable {
    /// With the lock, and no sooner.
    case onLock
    /// When a transaction that used it ends.
    case afterEachUse
    /// When no transaction has used it for this long.
    case whenIdle(Duration)
  }

  /// When highly sensitive data closes. Opening it again takes another unlock, with the passphrase.
  public var highlySensitiveCloses: Closing = .onLock

  /// The default policy.
  public init() {}

  /// Refuses new tables of `classification` with protection weaker than `protection`.
  public mutating func require(_ protection: ProtectionClass, for classification: Classification) {
    required[classification] = max(protection, weakestProtection(for: classification))
  }

  /// The weakest protection that a table of `classification` may ask for.
  public func weakestProtection(for classification: Classification) -> ProtectionClass {
    if let protection = required[classification] { return protection }
    return switch classification {
    case .highlySensitive: .completeUnlessOpen
    case .sensitive: .untilFirstUnlock
    case .consumerGrade: .none
    }
  }

  /// The protection of a table of `classification` that asks for none in particular.
  public func defaultProtection(for classification: Classification) -> ProtectionClass {
    classification == .consumerGrade
      ? max(.untilFirstUnlock, weakestProtection(for: classification)) : .complete
  }

  /// The compartment for a table, if the policy allows it one.
  package func compartment(
    for table: String, classification: Classification, protection asked: ProtectionClass?,
    vaultHasPassphrase: Bool
  ) throws -> Compartment {
    let protection = asked ?? defaultProtection(for: classification)
    let weakest = weakestProtection(for: classification)
    guard protection >= weakest else {
      throw CofferError(
        .refused, "Table \(table) is \(classification), so its protection cannot be \(protection).",
        hint: "The weakest allowed is \(weakest).", table: table)
    }
    guard vaultHasPassphrase || classification == .consumerGrade else {
      throw CofferError(
        .refused, "Table \(table) is \(classification), and this vault has no passphrase.",
        hint: "Keep it in a vault that has one.", table: table)
    }
    return Compartment(classification, protection)
  }
}
