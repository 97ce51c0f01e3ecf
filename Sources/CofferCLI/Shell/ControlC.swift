import Coffer
import Glibc

/// Makes Ctrl-C end the statements of the last line, and not the shell.
final class ControlC {
  private struct State {
    var isPressed: Bool = false
    var cancel: (@Sendable () -> Void)?
  }

  private let state: Monitor<State> = Monitor(State())
  private let interruption: Interruption

  init() {
    interruption = Interruption(on: [SIGINT]) { [state] _ in
      state.update {
        $0.isPressed = true
        $0.cancel?()
      }
    }
  }

  /// Call when a new line has been read.
  func forget() { state.update { $0.isPressed = false } }

  func interrupting<T>(_ db: Reader, _ body: () throws -> T) rethrows -> T {
    state.update {
      $0.cancel = db.cancel
      if $0.isPressed { db.cancel() }
    }
    defer { state.update { $0.cancel = nil } }
    return try body()
  }
}
