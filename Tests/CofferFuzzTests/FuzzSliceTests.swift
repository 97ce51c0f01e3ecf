import TestSupport
import Testing

@Suite struct FuzzSliceTests {
  @Test(arguments: FuzzTarget.allCases)
  func seededMutationsAreAcceptedOrRefused(target: FuzzTarget) throws {
    let samples = try target.samples()
    #expect(try target.run(samples[0]))
    var (random, refused) = (SeededGenerator(7), 0)
    for _ in 0..<(isTorture ? 10_000 : 300) {
      var input = random.pick(samples)
      for _ in 0...random.below(3) where !input.isEmpty {
        let at = random.below(input.count)
        switch random.below(4) {
        case 0: input[at] = UInt8(random.below(256))
        case 1: input.remove(at: at)
        case 2: input.insert(contentsOf: input[random.below(input.count)...].prefix(8), at: at)
        default: input.removeSubrange(at...)
        }
      }
      if try !target.run(input) { refused += 1 }
    }
    #expect(refused > 0)
  }
}
