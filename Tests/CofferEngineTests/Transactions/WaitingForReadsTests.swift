import TestSupport
import Testing

@testable import Coffer
@testable import CofferEngine
@testable import CofferStorage

/// Work that pins the files for itself, and finds that a read has them.
@Suite struct WaitingForReadsTests {
  enum Work: CaseIterable { case verification, rotation }

  let fixture: Fixture
  var vault: Vault { fixture.vault }

  init() async throws {
    fixture = try await Fixture(
      schema: ThreeClasses.schema, configuration: .with { $0.handOverTimeout = .seconds(60) })
  }

  private func start(_ work: Work, waiting limit: Duration = .seconds(90)) -> Task<Void, any Error>
  {
    var configuration = fixture.configuration
    configuration.leaseTimeout = limit
    let (path, passphrase) = (fixture.directory["vault"], fixture.passphrase)
    return Task { [configuration] in
      switch work {
      case .verification:
        let report = try await Vault.verify(
          at: path, passphrase: passphrase, configuration: configuration)
        #expect(report.isSound)
      case .rotation:
        try await Vault.rotateKeys(at: path, passphrase: passphrase, configuration: configuration)
      }
    }
  }

  /// The read begins while the work waits for the lease, and outlasts a job that was running when the work first looked.
  @Test(arguments: Work.allCases, [false, true])
  func othersHaveTheVaultMeanwhile(work: Work, isAfterAJob: Bool) async throws {
    let lease = vault.store.lease
    let (task, read) = try await lease.withoutHandOver {
      let job = isAfterAJob ? try Pin(vault.directory) : nil
      defer { job?.release() }
      let task = start(work)
      try await eventually { lease.isWanted }
      return (task, try Pin(sharing: vault.directory))
    }
    try await eventually { !lease.isWanted }
    try await vault.execute("INSERT INTO low (n) VALUES (7)")
    read.release()
    try await task.value
    #expect(try await vault.lines("SELECT n FROM low") == ["7"])
  }

  @Test(arguments: Work.allCases)
  func theWaitEndsOnCancellationAndAtItsLimit(work: Work) async throws {
    let read = try vault.store.lease.withClaim { try Pin(sharing: vault.directory) }
    defer { read.release() }
    let task = start(work)
    try await Task.sleep(for: .milliseconds(200))
    task.cancel()
    await #expect(throws: CancellationError.self) { try await task.value }
    #expect(
      await failure { try await start(work, waiting: .milliseconds(50)).value }
        == Pin.Holder.reads.refusal)
  }

  @Test(arguments: Work.allCases)
  func anotherJobIsNotWaitedFor(work: Work) async throws {
    let pins = try vault.store.lease.withClaim {
      try [Pin(vault.directory), Pin(sharing: vault.directory)]
    }
    #expect(await failure { try await start(work).value } == Pin.taken)
    for pin in pins { pin.release() }
  }

  /// As after a wipe and a restore: the lock that it gets in the end keeps nobody out. With nil, the vault is opened.
  @Test(arguments: Work.allCases + [nil])
  func aLeaseThatWasReplacedMeanwhileIsRefused(work: Work?) async throws {
    await vault.close()
    let directory = try VaultDirectory(existing: fixture.directory["vault"])
    let before = try contents(fixture.file("keybag"))
    let old = try LeaseFile(directory)
    try old.take(by: nil)
    var configuration = fixture.configuration
    configuration.leaseTimeout = .seconds(90)
    let task =
      work.map { start($0) }
      ?? Task { [configuration] in
        try await Vault.open(at: directory.path, configuration: configuration).close()
      }
    try await eventually { old.isWanted }
    try directory.lease.remove()
    _ = try LeaseFile(directory)
    old.release()
    #expect(await failure { try await task.value } == .vaultIsGone)
    #expect(try contents(fixture.file("keybag")) == before)
  }

  @Test func aCreationRefusesAReplacedLeaseToo() async throws {
    let directory = try VaultDirectory(making: fixture.directory["new"])
    let old = try LeaseFile(directory)
    try old.take(by: nil)
    let task = Task {
      try await WorkerPool().run {
        _ = try VaultDirectory.beginCreation(at: directory.path, leaseWait: .seconds(90))
      }
    }
    try await eventually { old.isWanted }
    try directory.lease.remove()
    _ = try LeaseFile(directory)
    old.release()
    #expect(await failure { try await task.value } == .vaultIsGone)
    #expect(try directory.handle.entries().map(\.name) == [directory.lease.name])
  }

  /// The read comes so late that an objection, timed from the start of the wait, would have lapsed.
  @Test func newReadsAreHeldBackAfterOneHasSlippedIn() async throws {
    let directory = vault.directory
    let objected = try await WorkerPool().run {
      var read: Pin?
      var objected: [Bool] = []
      try Pin.takeLeaseBetweenReads(in: directory, waitingUpTo: .seconds(90)) {
        objected.append(try directory.pin.openIfPresent()?.isLocked(byte: 2) == true)
        if objected.count == 2 { read?.release() }
      } take: {
        guard read == nil else { return }
        pause(for: Pin.Objection.patience)
        read = try Pin(sharing: directory)
      } release: {
      }
      return objected
    }
    #expect(objected == [false, true])
  }

  /// A backup in the read's own process tries again only if it is told of a read.
  @Test func aReadThatBeginsJustThenIsNotTakenForAJob() async throws {
    let (directory, hasEnded) = (vault.directory, Signal())
    WorkerPool().submit {
      defer { hasEnded.fire() }
      for _ in 0..<40 {
        withExtendedLifetime(try? Pin(sharing: directory)) { pause(for: .milliseconds(40)) }
        pause(for: .microseconds(200))
      }
    }
    let refusals = await WorkerPool().perform {
      var messages: Set<String> = []
      while !hasEnded.isFired {
        do { try Pin(directory).release() } catch { messages.insert("\(error)") }
      }
      return messages
    }
    #expect(refusals.isSubset(of: ["\(Pin.Holder.reads.refusal)"]))
  }
}
