import Coffer
import Glibc

/// The controlling terminal, which is there even when standard input is a pipe.
final class Terminal {
  private static let endingSignals: [Int32] = [SIGINT, SIGTERM, SIGQUIT, SIGHUP]
  /// What a signal handler restores. Written only while no such handler is installed.
  nonisolated(unsafe) private static var saved: (descriptor: Int32, settings: termios) = (
    -1, termios()
  )

  /// Likewise, what it sets again after Ctrl-Z and `fg`, since the shell will have turned echo on.
  nonisolated(unsafe) private static var asking: (settings: termios, prompt: [UInt8]) = (
    termios(), []
  )

  private let descriptor: Int32

  init?() {
    descriptor = open("/dev/tty", O_RDWR | O_CLOEXEC)
    guard descriptor >= 0 else { return nil }
  }

  deinit { close(descriptor) }

  func agrees(to question: String) -> Bool {
    Console.send(question + " [y/N] ", to: descriptor)
    var line = [UInt8](repeating: 0, count: 64)
    let count = max(0, read(descriptor, &line, line.count))
    return ["y", "yes"].contains(String(decoding: line[..<count], as: UTF8.self).trimmed.folded)
  }

  func readSecret(prompt: String, isNew: Bool) throws -> Passphrase {
    let line = readLine(prompt: prompt)
    guard line.count > 0 else {
      throw CofferError(
        isNew ? .invalidInput : .locked, "No passphrase was given.", hint: "Nothing was changed.")
    }
    return try Passphrase(encoded: line, droppingLineEnd: true)
  }

  /// Without echo, and with its line end.
  func readLine(prompt: String) -> SecretBytes {
    var settings = termios()
    tcgetattr(descriptor, &settings)
    Self.saved = (descriptor, settings)
    let earlier = Self.endingSignals.map { number in
      signal(number) { number in
        tcsetattr(Terminal.saved.descriptor, TCSAFLUSH, &Terminal.saved.settings)
        _ = write(Terminal.saved.descriptor, "\n", 1)
        signal(number, SIG_DFL)
        raise(number)
      }
    }
    settings.c_lflag = settings.c_lflag & ~tcflag_t(ECHO) | tcflag_t(ICANON)
    Self.asking = (settings, Array(prompt.utf8))
    let earlierContinuation = signal(SIGCONT) { _ in Terminal.ask() }
    Self.ask()
    defer {
      signal(SIGCONT, earlierContinuation)
      tcsetattr(descriptor, TCSANOW, &Self.saved.settings)
      Console.send("\n", to: descriptor)
      for (number, handler) in zip(Self.endingSignals, earlier) { signal(number, handler) }
    }
    return SecretBytes(capacity: Passphrase.maximumLength) { buffer in
      max(0, read(descriptor, buffer.baseAddress, buffer.count))
    }
  }

  private static func ask() {
    var settings = asking.settings
    tcsetattr(saved.descriptor, TCSANOW, &settings)
    _ = write(saved.descriptor, asking.prompt, asking.prompt.count)
  }
}
