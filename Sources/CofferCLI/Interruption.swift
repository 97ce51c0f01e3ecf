import Coffer
import Glibc

/// Turns signals into calls on an ordinary thread, for as long as it lives. One lives at a time.
final class Interruption {
  private static let action: Monitor<(@Sendable (Int32) -> Void)?> = Monitor(nil)

  /// Where a handler writes its signal. It is never closed, so it is never another file.
  private static let descriptor: Int32 = {
    var ends: [Int32] = [-1, -1]
    guard pipe(&ends) == 0 else { return -1 }
    WorkerPool().submit { [incoming = ends[0]] in
      var byte: UInt8 = 0
      while read(incoming, &byte, 1) == 1 { action.read { $0 }?(Int32(byte)) }
    }
    return ends[1]
  }()

  private let earlier: [(number: Int32, handler: (@convention(c) (Int32) -> Void)?)]

  /// A signal that is ignored, as under nohup, stays so.
  init(on signals: [Int32], _ action: @escaping @Sendable (_ signal: Int32) -> Void) {
    Self.action.update { $0 = action }
    earlier = (Self.descriptor < 0 ? [] : signals).map { number in
      let handler = signal(number) { number in
        let failure = errno
        var byte = UInt8(truncatingIfNeeded: number)
        _ = write(Interruption.descriptor, &byte, 1)
        errno = failure
      }
      if unsafeBitCast(handler, to: Int.self) == unsafeBitCast(SIG_IGN, to: Int.self) {
        signal(number, SIG_IGN)
      }
      return (number, handler)
    }
  }

  deinit { for (number, handler) in earlier { signal(number, handler) } }

  /// Lets work that leaves a partial file clean up. The first signal cancels `body`, and ends the
  /// program once that has returned. A second does so at once.
  static func cancelling<T: Sendable>(
    leaving aftermath: String = "Nothing half-made is left.",
    _ body: @escaping @Sendable () async throws -> T
  ) async throws -> T {
    let state = Monitor<(task: Task<T, any Error>?, received: Int32?)>((nil, nil))
    let result: Result<T, any Error>
    do {
      let interruption = Interruption(on: [SIGINT, SIGTERM, SIGHUP]) { number in
        signal(number, SIG_DFL)
        state.update(when: { $0.task != nil }, { $0.received = number })
        state.read(\.task)?.cancel()
      }
      defer { withExtendedLifetime(interruption) {} }
      let task = Task(operation: body)
      state.update { $0.task = task }
      result = await task.result
    }
    if let number = state.read(\.received) {
      Console.note("Interrupted. \(aftermath)")
      kill(getpid(), number)
      throw ExitStatus.failed
    }
    return try result.get()
  }
}
