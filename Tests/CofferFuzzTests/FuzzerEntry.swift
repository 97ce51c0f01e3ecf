import TestSupport

/// The target that `COFFER_FUZZER` names. Its samples go to the directory `COFFER_CORPUS`.
private let target: FuzzTarget = {
  let target = FuzzTarget(rawValue: environmentValue("COFFER_FUZZER")!)!
  for (index, sample) in try! target.samples().enumerated() {
    try! overwrite("\(environmentValue("COFFER_CORPUS")!)/sample-\(index)", with: sample)
  }
  return target
}()

@_cdecl("LLVMFuzzerInitialize")
public func initializeFuzzer(_ count: UnsafeRawPointer, _ arguments: UnsafeRawPointer) -> CInt {
  _ = target
  return 0
}

@_cdecl("LLVMFuzzerTestOneInput")
public func fuzz(_ start: UnsafeRawPointer, _ count: Int) -> CInt {
  _ = try! target.run(Array(UnsafeRawBufferPointer(start: start, count: count)))
  return 0
}
