import CofferCore

/// Keeps every process from checkpointing, so that a vault's database files stay as they are while
/// commits go on into their logs. The kernel frees it when its holder dies.
///
/// Any number of reads may have one, and one job. It is taken only with the lease, so no other process's checkpoint
/// is under way. Each kind locks a byte of the pin's file. Release 1.0 knows only a lock on the whole file,
/// which one holder can have.
package final class Pin: Sendable {
  package enum Holder {
    case reads
    /// A backup, a verification, a compaction, a salvage or a rotation.
    case job

    package var refusal: CofferError {
      self == .job
        ? Pin.taken
        : CofferError(
          .busy, "A long read or an export has the vault's files.",
          hint: "Try again when it has finished.")
    }

    fileprivate var byte: Int { self == .reads ? 0 : 1 }
  }

  /// While one lasts, reads wait a little before they take a pin. Otherwise reads that overlap could keep the files
  /// pinned for ever.
  package final class Objection {
    /// How long one should last at most.
    package static let patience: Duration = .seconds(2)
    private static let byte: Int = 2

    private let file: File

    package init(in directory: VaultDirectory) throws {
      file = try directory.pin.open(.updateOrCreate)
      _ = try file.tryLock(byte: Self.byte, shared: true)
    }

    deinit { file.unlock(byte: Self.byte) }

    /// True for only a fifth of a long wait, so that one long read does not slow all others.
    package static func isDue(waitingSince start: ContinuousClock.Instant) -> Bool {
      Int(start.duration(to: .now) / patience) % 5 == 0
    }

    /// Call before claiming the lease, which whoever objects needs.
    package static func wait(in directory: VaultDirectory, isCancelled: () -> Bool) {
      guard let file = try? directory.pin.openIfPresent() else { return }
      let deadline = Deadline(after: patience)
      while (try? file.isLocked(byte: byte)) == true, !deadline.hasPassed, !isCancelled() {
        pause(for: .milliseconds(5))
      }
    }
  }

  /// Whether a process of release 1.0 sees it for as long as it lasts.
  package let isSeenByAll: Bool
  private let file: File
  private let holder: Holder

  /// For a job, which may first checkpoint by itself. Throws `busy` if the files are pinned.
  package init(_ directory: VaultDirectory) throws {
    holder = .job
    file = try directory.pin.open(.updateOrCreate)
    try Self.lockWhole(file, in: directory)
    guard try file.tryLock(byte: holder.byte, shared: false) else { throw Self.taken }
    isSeenByAll = true
  }

  /// For a job that must write nothing. Nil if the vault has never been pinned, and so has no such file.
  package init?(withoutWriting directory: VaultDirectory) throws {
    guard let file = try directory.pin.openIfPresent() else { return nil }
    try Self.lockWhole(file, in: directory)
    self.file = file
    holder = .job
    isSeenByAll = true
  }

  /// For a read.
  package init(sharing directory: VaultDirectory) throws {
    holder = .reads
    file = try directory.pin.open(.updateOrCreate)
    guard try file.tryLock(byte: holder.byte, shared: true) else { throw Self.taken }
    isSeenByAll = try file.tryLock()
  }

  deinit { release() }

  package func release() {
    file.unlock()
    file.unlock(byte: holder.byte)
  }

  package static let taken: CofferError = CofferError(
    .busy, "A backup, a verification or a compaction of the vault is running.",
    hint: "Try again when it has finished.")

  /// For a job: ends with the lease taken and no read pinned, so that none can be until the lease is let go.
  ///
  /// It never waits for a read with the lease, which would stop every other process. `check` can end the wait by throwing.
  package static func takeLeaseBetweenReads(
    in directory: VaultDirectory, waitingUpTo limit: Duration, check: () throws -> Void,
    take: () throws -> Void, release: () -> Void
  ) throws {
    let deadline = Deadline(after: limit)
    var objection: Objection?
    defer { withExtendedLifetime(objection) {} }
    // A pin that cannot be looked at is reported when the job takes its own.
    func isRead() -> Bool { (try? hasReads(in: directory)) == true }
    while true {
      // Anew in each round, so that a read that has slipped in is not followed by another.
      let start = ContinuousClock.now
      while isRead() {
        try check()
        if holder(in: directory) == .job { throw taken }
        if deadline.hasPassed { throw Holder.reads.refusal }
        objection =
          Objection.isDue(waitingSince: start) ? objection ?? (try? Objection(in: directory)) : nil
        pause(for: .milliseconds(5))
      }
      try take()
      guard isRead() else { return }
      release()
    }
  }

  /// Whether a read has one, also beside a job.
  package static func hasReads(in directory: VaultDirectory) throws -> Bool {
    try directory.pin.openIfPresent()?.isLocked(byte: Holder.reads.byte) == true
  }

  package static func isTaken(in directory: VaultDirectory) -> Bool { holder(in: directory) != nil }

  /// In doubt it says a job: a checkpoint can always wait.
  package static func holder(in directory: VaultDirectory) -> Holder? {
    do {
      guard let file = try directory.pin.openIfPresent() else { return nil }
      defer { file.unlock() }
      func byByte() throws -> Holder? {
        try [Holder.job, .reads].first { try file.isLocked(byte: $0.byte) }
      }
      if let holder = try byByte() { return holder }
      if try file.tryLock(shared: true) { return nil }
      // A read has come in between, and may be gone again. Otherwise it is a job of release 1.0.
      return try byByte() ?? (file.tryLock(shared: true) ? nil : .job)
    } catch {
      return .job
    }
  }

  /// Whoever asks for the holder has the lock for an instant, and a read of this process may begin at any moment.
  private static func lockWhole(_ file: File, in directory: VaultDirectory) throws {
    for _ in 0..<20 {
      if let other = holder(in: directory) { throw other.refusal }
      if try file.tryLock() { return }
      pause(for: .milliseconds(1))
    }
    throw taken
  }
}
