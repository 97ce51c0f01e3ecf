import TestSupport
import Testing

@testable import CofferEngine
@testable import CofferKeys

/// Runs the custody of keys, with no files, beside a plain account of what should be open.
@Suite struct KeyCustodyTests {
  enum Step: CaseIterable {
    /// An unlock has two halves, and anything can come between them.
    case beginUnlock, finishUnlock
    case lock, hold, release, closeHighlySensitive, rotate, close
  }

  /// One compartment for each way of closing.
  static let compartments = [
    Compartment.main, Compartment(.sensitive, .completeUnlessOpen),
    Compartment(.highlySensitive, .completeUnlessOpen), Compartment(.sensitive, .complete),
  ]

  struct Run {
    let custody = KeyCustody()
    /// The keybag after each rotation.
    let keybags: [KeySet]
    var rotations = 0
    var unlock: (offer: KeyOffer, rotations: Int, changes: Int)?
    /// How often the keys in force have changed.
    var changes = 0
    var open: Set<Compartment> = []
    var held: Set<Compartment> = []
    var isUnlocked = false
    var isClosed = false
    var holds = 0
    var everSeen: Set<KeyHandle> = []

    /// False if the step cannot come now.
    mutating func take(_ step: Step) throws -> Bool {
      let before = custody.keys
      switch step {
      case .beginUnlock:
        guard unlock == nil else { return false }
        unlock = (try custody.offer(unlockingWith: keybags[rotations]), rotations, changes)
      case .finishUnlock:
        guard let unlock = unlock.take() else { return false }
        // Only an unlock makes keys come, so keys that have changed never look the same again.
        let isAccepted = custody.accept(unlock.offer) != nil
        #expect(isAccepted == (!isClosed && unlock.changes == changes))
        guard isAccepted else { break }
        (open, held, isUnlocked, rotations) = (Set(compartments), [], true, unlock.rotations)
      case .lock:
        _ = custody.apply(.lock)
        held = open.union(held).filter { holds > 0 && $0.protection == .completeUnlessOpen }
        open = open.filter { $0.protection < .completeUnlessOpen }
        isUnlocked = false
      case .hold:
        let mayHold = open.contains { $0.protection == .completeUnlessOpen }
        #expect(custody.takeHold() == mayHold)
        if mayHold { holds += 1 }
      case .release:
        guard holds > 0 else { return false }
        _ = custody.apply(.releaseHold)
        holds -= 1
        if holds == 0 { held = [] }
      case .closeHighlySensitive:
        _ = custody.apply(.closeHighlySensitive)
        open = open.filter { $0.classification < .highlySensitive }
        held = held.filter { $0.classification < .highlySensitive }
      case .rotate:
        rotations += 1
        let offer = try custody.offer { [next = keybags[rotations]] purpose, _ in
          if case .file(let compartment) = purpose {
            next.key(for: compartment)
          } else {
            next.catalogSigningKey
          }
        }
        #expect((custody.accept(offer) == nil) == isClosed)
      case .close:
        _ = custody.apply(.close)
        (open, held, isUnlocked, isClosed) = ([], [], false, true)
      }
      if custody.keys != before { changes += 1 }
      return true
    }

    /// Whether exactly the right keys are in force, and every other that ever was is wiped.
    mutating func isSound() -> Bool {
      custody.wipeAllRetired()
      let keys = custody.keys
      let keybag = keybags[rotations]
      everSeen.formUnion(keys.all)
      return Set(keys.files.keys) == open && Set(keys.held.keys) == held
        && (keys.signing != nil) == isUnlocked && custody.holdCount == holds
        && keys.allFiles.allSatisfy { home, key in custody.lend(key) { $0 == keybag.key(for: home) }
        }
        && keys.signing.map { custody.lend($0) { $0 == keybag.catalogSigningKey } } != false
        && everSeen.subtracting(keys.all).allSatisfy { isWiped($0, in: custody) }
    }
  }

  static func isWiped(_ key: KeyHandle, in custody: KeyCustody) -> Bool {
    custody.lend(key) { bytes in failureNow { try bytes.withBytes { _ in } }?.code == .locked }
  }

  static func keybag() throws -> KeySet {
    let codes = compartments.map(\.code)
    return KeySet(
      entries: try KeySet.random().entries.filter {
        $0.kind != .compartment || codes.contains($0.subject)
      })
  }

  @Test(
    arguments: [[], [.beginUnlock, .finishUnlock], [.beginUnlock, .finishUnlock, .hold, .lock]]
      as [[Step]])
  func everyOrderLeavesTheRightKeysAndWipesTheRest(after start: [Step]) throws {
    let depth = isTorture ? 6 : 4
    let keybags = try (0...depth).map { _ in try Self.keybag() }
    var orders = [start]
    for _ in 0..<depth {
      orders = try orders.flatMap { order in Step.allCases.map { order + [$0] } }.filter { order in
        var run = Run(keybags: keybags)
        for step in order {
          guard try run.take(step) else { return false }
          let isSound = run.isSound()
          try #require(isSound, "after \(order)")
        }
        return true
      }
    }
    #expect(orders.count > 1_000)
  }

  @Test func aWipeWaitsForTheLoanAndLeavesTheKeybagsCopy() async throws {
    let (custody, keybag) = (KeyCustody(), try Self.keybag())
    _ = custody.accept(try custody.offer(unlockingWith: keybag))
    let key = try #require(custody.keys.signing)
    custody.wipe(key)
    #expect(!Self.isWiped(key, in: custody))

    let (isLent, mayReturn, wiping) = (Signal(), Signal(), Signal())
    let wasWhole = Task {
      await WorkerPool().perform {
        custody.lend(key) { bytes in
          isLent.fire()
          mayReturn.block()
          return bytes == keybag.catalogSigningKey
        }
      }
    }
    await isLent.wait()
    #expect(custody.apply(.lock).retired.contains(key))
    let wiped = Task {
      await WorkerPool().perform {
        wiping.fire()
        custody.wipeAllRetired()
      }
    }
    await wiping.wait()
    for _ in 0..<100 { await Task.yield() }
    mayReturn.fire()
    #expect(await wasWhole.value)
    await wiped.value
    #expect(Self.isWiped(key, in: custody))
    #expect(try keybag.catalogSigningKey?.withBytes(\.count) == 64)
  }
}
