import Foundation
import TestSupport

/// The processes of the model test. Each prints what is wrong and exits 1; its journal has the steps.
///
/// Usage: TestChild model DIRECTORY (prepare | check | SEED PROCESS STEPS)
enum ModelScenario {
  private typealias Step = (name: String, weight: Int, run: (ModelUser) async throws -> Void)

  private static let usersPerProcess = 3
  /// Only to tell a hang from a busy machine.
  private static let longestStep = Duration.seconds(240)

  /// Every public operation. A new feature adds its own.
  private static var steps: [Step] {
    [
      ("read", 16, { try await $0.readCell() }),
      ("read across files", 5, { try await $0.readAcrossFiles() }),
      ("fetch in a loop", 5, { try await $0.fetchInALoop() }),
      ("typed query", 3, { try await $0.query() }),
      ("write", 16, { try await $0.writeInOneTransaction(Place.plainTables) }),
      (
        "write rows and more", 8,
        {
          try await $0.writeInOneTransaction(
            Place.plainTables + Place.files + Place.items + [.record])
        }
      ),
      ("write many pages", 2, { try await $0.writeManyPages() }),
      ("undo a part of a write", 2, { try await $0.undoAPartOfAWrite() }),
      ("delete beside queries", 1, { try await $0.deleteBesideQueries() }),
      ("file", 6, { try await $0.writeOutsideTables(Place.files) }),
      ("keychain", 6, { try await $0.writeOutsideTables(Place.items) }),
      ("record", 3, { try await $0.writeOutsideTables([.record]) }),
      ("append", 6, { try await $0.append() }),
      ("import", 1, { try await $0.importRows() }),
      ("add a person", 3, { try await $0.addPerson() }),
      ("erase", 2, { try await $0.erasePerson() }),
      ("write what expires", 2, { try await $0.writeExpiring() }),
      ("purge", 2, { try await $0.purge() }),
      ("observe", 2, { try await $0.observe() }),
      ("lock", 2, { try await $0.lock() }),
      ("lock over the socket", 1, { try await $0.lockOverTheSocket() }),
      ("unlock", 10, { try await $0.unlock() }),
      ("hold", 4, { try await $0.holdThroughALock() }),
      ("reopen", 1, { try await $0.reopen() }),
      ("a stranger looks", 2, { try await $0.letAStrangerLook() }),
      ("back up", 2, { try await $0.backUp() }),
      ("back up while locked", 2, { try await $0.backUpWithoutPassphrase() }),
      ("compact", 2, { try await $0.compact() }),
      ("salvage", 1, { try await $0.salvage() }),
      ("verify", 1, { try await $0.verify() }),
      ("rotate", 1, { try await $0.rotate() }),
      ("export", 1, { try await $0.export() }),
      ("export a person", 2, { try await $0.exportAPerson() }),
      ("export masked", 1, { try await $0.exportMasked() }),
      ("restore after an erasure", 2, { try await $0.restoreAfterAnErasure() }),
      ("inspect", 2, { try await $0.inspect() }),
      ("migrate", 6, { try await $0.migrate() }),
      ("change the passphrase", 3, { try await $0.changePassphrase() }),
      ("make a recovery key", 1, { try await $0.makeRecoveryKey() }),
      ("add or remove a slot", 8, { try await $0.addOrRemoveASlot() }),
      ("bind or unbind", 6, { try await $0.bindOrUnbind() }),
      ("unlock unattended", 2, { try await $0.unlockUnattended() }),
      ("look through a limited slot", 2, { try await $0.lookThroughTheLimitedSlot() }),
      ("read over the socket", 3, { try await $0.readOverTheSocket() }),
      ("sign", 1, { try await $0.sign() }),
    ]
  }

  static func run(_ child: Child, arguments: [String]) async throws {
    var configuration = child.configuration
    configuration.leaseTimeout = longestStep
    configuration.onNotice = { notice in
      guard notice.kind != .keybagMended, notice.kind != .longRead,
        !ModelUser.isDocumentedWait(notice.description)
      else {
        return
      }
      // A close waits only a second for the lease, to write the last counts.
      guard !notice.description.hasPrefix("Another process has the audit log") else { return }
      fail("A notice came: \(notice)")
    }
    do {
      switch arguments[0] {
      case "prepare": try await prepare(child.directory, configuration)
      case "check": try await check(child.directory, configuration)
      default:
        let numbers = arguments.map { Int($0)! }
        try await work(
          child.directory, configuration, seed: numbers[0], process: numbers[1], steps: numbers[2])
      }
    } catch {
      fail("\(error)")
    }
  }

  private static func prepare(_ directory: String, _ configuration: Vault.Configuration)
    async throws
  {
    let vault = try await Vault.create(
      at: directory + "/vault", passphrase: Passphrase(SharedVault.passphrases[0]), cost: .test,
      configuration: configuration)
    try await vault.migrate(Place.migrations, to: "1")
    // The first such item takes an unlock, whatever its own class.
    try await vault.keychain.add(
      Data([1]),
      as: KeychainItem(
        service: "first", account: "a", kind: .token, accessibility: .always, group: "0"))
    await vault.close()
  }

  /// After every process has ended or been killed, the vault has what their journals say.
  private static func check(_ directory: String, _ configuration: Vault.Configuration) async throws
  {
    let vault = try await SharedVault.withPassphrase {
      try await Vault.open(
        at: directory + "/vault", unlockingWith: $0, configuration: configuration)
    }
    try await ModelUser.compare(vault, with: Journal.replay(in: directory))
    try await ModelUser.requireMainFile(vault)
    await vault.close()
  }

  private static func work(
    _ directory: String, _ configuration: Vault.Configuration, seed: Int, process: Int,
    steps count: Int
  ) async throws {
    var configuration = configuration
    var random = SeededGenerator(seed &+ process << 32)
    configuration.checkpointFrames = random.pick([4, 1_000])
    configuration.cacheSize = random.pick([64 << 10, 8 << 20])
    configuration.purgeInterval = random.pick([nil, .milliseconds(700), .seconds(3_600)])
    if random.below(2) == 0 { configuration.onTrace = { _ in } }
    let journal = try Journal("\(directory)/journal-\(process)")
    let shared = try await SharedVault(in: directory, configuration: configuration)
    try await shared.unlock()
    let tasks = (0..<usersPerProcess).map { index in
      Task {
        let user = ModelUser(
          process * usersPerProcess + index, seed: seed, shared: shared, journal: journal)
        // Process 0 lasts. The others come one after another, and are killed.
        if index == 0, (process == 0) == seed.isMultiple(of: 2) {
          while user.steward == nil {
            user.steward = try await user.workingPassphrase().map { ($0, nil) }
          }
        }
        for _ in 0..<count { await takeStep(as: user) }
      }
    }
    for task in tasks { try await task.value }
    await shared.vault.close()
  }

  private static func takeStep(as user: ModelUser) async {
    let step = user.random.pick(steps.flatMap { Array(repeating: $0, count: $0.weight) })
    let label = "\(user.number) \(step.name)"
    user.journal.note(label)
    let isDone = Monitor(false)
    // On a thread of its own, since a hang may take the cooperative pool with it.
    watchdogs.submit {
      let deadline = Deadline(after: longestStep)
      if !isDone.update(when: { $0 }, orAt: { _ in deadline }, { $0 }) { fail("\(label) hangs.") }
    }
    do {
      try await user.shared.vault.acting(as: "user \(user.number)") { try await step.run(user) }
    } catch { fail("\(label): \(error)") }
    isDone.update { $0 = true }
  }

  private static let watchdogs = WorkerPool()

  private static func fail(_ problem: String) -> Never {
    say(problem)
    _exit(1)
  }
}
