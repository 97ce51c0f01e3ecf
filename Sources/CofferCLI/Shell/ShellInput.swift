import CEditLine
import Coffer
import Glibc

/// Gathers lines from a terminal or a pipe into statements and dot commands.
final class ShellInput {
  enum Item {
    case statement(SQLText)
    case command(String)
    case unreadable(CofferError)
  }

  let isInteractive: Bool = isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1
  private var ready: Queue<Item> = Queue()
  private var hasEnded: Bool = false

  init() {
    // Without a locale, libedit drops every character that is not ASCII.
    if isInteractive, setlocale(LC_CTYPE, "").map({ String(cString: $0) }) ?? "C" == "C" {
      setlocale(LC_CTYPE, "C.UTF-8")
    }
  }

  /// Nil at the end of the input.
  func next(prompt: String) -> Item? {
    var text = ""
    var isValid = true
    while ready.isEmpty, !hasEnded {
      let bytes = line(
        prompt: text.isEmpty ? prompt : "...> ".padded(to: prompt.count, onLeft: true))
      hasEnded = bytes == nil
      isValid = isValid && String(validating: bytes ?? [], as: UTF8.self) != nil
      let line = String(decoding: bytes ?? [], as: UTF8.self)
      let bare = line.drop { $0 == "\u{FEFF}" }.trimmed
      if text.isEmpty, bare.hasPrefix(".") { return .command(bare) }
      text += line
      // Only these can end a statement or a comment; looking at each line would be quadratic.
      let mayEnd = line.utf8.contains { ";/".utf8.contains($0) } || text.utf8.count < 1_024
      guard mayEnd || hasEnded else { continue }
      let script = SQLScript(text)
      guard script.isComplete || hasEnded else { continue }
      for part in script.statements where isValid { ready.append(.statement(part.sql)) }
      if !isValid { return .unreadable(CofferError(.invalidInput, "That statement is not UTF-8.")) }
      text = ""
    }
    return ready.popFirst()
  }

  /// Lines that were typed may hold protected values.
  func forgetHistory() { if isInteractive { clear_history() } }

  /// With its line end.
  private func line(prompt: String) -> [UInt8]? {
    var buffer: UnsafeMutablePointer<CChar>?
    var capacity = 0
    let length: Int
    if isInteractive {
      buffer = readline(prompt)
      length = buffer.map { strlen($0) } ?? -1
      if length > 0 { add_history(buffer) }
    } else {
      length = getline(&buffer, &capacity, Self.standardInput)
    }
    defer { free(buffer) }
    guard let buffer, length >= 0 else { return nil }
    defer { explicit_bzero(buffer, length) }
    return Array(UnsafeRawBufferPointer(start: buffer, count: length)) + (isInteractive ? [10] : [])
  }

  nonisolated(unsafe) private static let standardInput: UnsafeMutablePointer<FILE>? = fdopen(
    STDIN_FILENO, "r")
}
