import Coffer
import Glibc

/// Lets work that leaves a partial file clean up when the user interrupts it.
enum Interruption {
  private static let signals: [Int32] = [SIGINT, SIGTERM, SIGHUP]
  /// The end of a pipe that a handler writes its signal to.
  nonisolated(unsafe) private static var descriptor: Int32 = -1

  /// The first signal cancels `body`, and ends the program once that has returned. A second does so at once.
  static func cancelling<T: Sendable>(_ body: @escaping @Sendable () async throws -> T) async throws
    -> T
  {
    var ends: [Int32] = [-1, -1]
    guard pipe(&ends) == 0 else { return try await body() }
    descriptor = ends[1]
    let earlier = signals.map { number in
      signal(number) { number in
        var byte = UInt8(truncatingIfNeeded: number)
        signal(number, SIG_DFL)
        _ = write(Interruption.descriptor, &byte, 1)
      }
    }
    // As under nohup.
    for (number, handler) in zip(signals, earlier)
    where unsafeBitCast(handler, to: Int.self) == unsafeBitCast(SIG_IGN, to: Int.self) {
      signal(number, SIG_IGN)
    }
    let (task, received) = (Task(operation: body), Monitor<Int32?>(nil))
    WorkerPool().submit { [incoming = ends[0]] in
      var byte: UInt8 = 0
      guard read(incoming, &byte, 1) == 1 else { return }
      received.update { $0 = Int32(byte) }
      task.cancel()
    }
    let result = await task.result
    for (number, handler) in zip(signals, earlier) { signal(number, handler) }
    if let number = received.read({ $0 }) {
      Console.progress("")
      kill(getpid(), number)
      throw ExitStatus.failed
    }
    return try result.get()
  }
}
