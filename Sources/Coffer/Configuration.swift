import FoundationEssentials
import Glibc

extension Vault {
  /// How one process uses a vault. None of it is stored.
  public struct Configuration: Sendable, CustomReflectable {
    /// The device key's file, which is made if absent. By default it is the systemd credential
    /// `coffer.device-key`, or where it was when the vault was made:
    /// under `$STATE_DIRECTORY`, `$XDG_STATE_HOME` or `~/.local/state`.
    public var deviceKeyPath: String?

    /// For a new vault: mix the machine's id into its device keys, so that a copied key file opens
    /// nothing elsewhere. A rebuilt container has a new id.
    public var bindsDeviceKeyToMachine: Bool = false

    /// A secret from the application's code to mix into the device key. If a vault is made with
    /// one, a process without it has no device key, and needs the passphrase.
    public var applicationSecret: [UInt8]?

    /// The chip, for a vault that is bound to one, a slot that is to be sealed to the boot chain, and signing keys.
    public var tpm: TPM?

    /// Asked for the passphrase on an unlock notification, and by `unlock()`.
    public var passphraseProvider: (@Sendable () async throws -> Passphrase)?

    /// How long a lock waits for will-close hooks and running transactions, together.
    public var gracePeriod: Duration = .seconds(10)

    /// How long opening waits for another process to hand the vault over, before it throws `busy`.
    /// Work on the files, such as a verification or a rotation, also waits this long for a pinned read.
    public var leaseTimeout: Duration = .seconds(10)

    /// How long a call waits for the vault to come back from another process, before it throws
    /// `busy`. With nil it waits for as long as that takes, as a service should for a long migration.
    public var handOverTimeout: Duration?

    /// The most bytes of sealed appends that may wait for an unlock. Beyond it an append throws `tooLarge`.
    public var pendingAppendLimit: Int = 256 << 20

    /// A file that an uninstall removes. If the vault has seen another one there, or the file is gone,
    /// the keychain is cleared. It is made if absent.
    public var installMarkerPath: String?

    /// Checks the user's presence for the keychain items that ask for that.
    public var authenticator: (any Authenticator)?

    /// Where to serve the keychain items that have a group, as `serveKeychain(at:)` does. If that fails, so does opening.
    public var keychainSocketPath: String?

    /// How many reads may run at once.
    public var maximumReaders: Int = 8

    /// The most bytes of decrypted pages that the vault keeps, over all of its connections.
    public var cacheSize: Int = 128 << 20

    /// What new tables must satisfy, and when highly sensitive data closes.
    public var policy: StoragePolicy = StoragePolicy()

    /// Classifies records and imports. Its detectors that are proof also guard every write.
    public var classifier: Classifier = Classifier()

    /// Added to SQL. Every process that uses an index, a default or a trigger with one needs it too.
    public var functions: [SQLFunction] = []

    /// Likewise, for `COLLATE`.
    public var collations: [SQLCollation] = []

    /// How often expired rows are purged, besides at each unlock. With nil, only `purge()` does it.
    public var purgeInterval: Duration? = .seconds(3_600)

    /// The time, for retention and the audit log.
    public var now: @Sendable () -> Date = { Date() }

    /// The checks of `Vault.posture()` on whose failure an unlock throws `refused`.
    public var refusesUnlockOn: Set<Posture.Check> = []

    /// Whether to accept a vault whose passphrase has the `test` cost.
    public var allowsTestKDFCost: Bool = false

    /// Where `WillClose`, `DidClose` and `DidOpen` are posted.
    public var notificationCenter: NotificationCenter = .default

    /// Receives what an operator should know. By default it goes to standard error.
    /// It is called while the vault is in the middle of its work, so it must not use the vault.
    public var onNotice: @Sendable (Notice) -> Void = { notice in
      let line = "coffer: \(notice)\n"
      _ = Glibc.write(STDERR_FILENO, line, line.utf8.count)
    }

    /// Whom the audit log names for what is done outside any `acting(as:_:)`.
    public var actor: String?
    /// Receives each entry that this process has written to the audit log, in order, on a thread of its own.
    public var onAudit: (@Sendable (AuditEntry) -> Void)?
    /// Told of each statement that has run. It is called between the calls of a transaction, and must not use the vault.
    public var onTrace: (@Sendable (StatementTrace) -> Void)?
    /// What is pending of these is applied at each unlock, as one commit, before any table opens and any hook runs. If that
    /// fails, the unlock throws, and the vault stays locked and as it was.
    public var migrations: Migrations?

    /// For a process that a person may suspend: it could then not hand the lease over.
    package var leavesLeaseWhenIdle: Bool = false
    /// For a vault that applies another one's migrations, and so is no service of its own.
    var isHelper: Bool = false
    package var machineIDPath: String = "/etc/machine-id"
    package var credentialsDirectory: String? = environmentValue("CREDENTIALS_DIRECTORY")

    /// How long a write-ahead log grows before it is checkpointed.
    package var checkpointFrames: UInt32 = 1_000

    /// How many entries each of the audit log's chains keeps.
    package var auditLimit: Int = 100_000

    /// The defaults.
    public init() {}

    /// Shows nothing, so that printing it leaks no secret.
    public var customMirror: Mirror { Mirror(self, children: []) }
  }
}
