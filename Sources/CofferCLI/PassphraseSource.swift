import Coffer
import Glibc

/// Where the passphrase comes from. It goes straight into guarded memory, never into a `String`.
enum PassphraseSource: Sendable {
  case file(String)
  case environment
  case prompt

  private static let variable: String = "COFFER_PASSPHRASE"

  init(_ invocation: Invocation) {
    let credential = environmentValue("CREDENTIALS_DIRECTORY").map { $0 + "/coffer.passphrase" }
    if let path = invocation.value(.passphraseFile) {
      self = .file(path)
    } else if let value = getenv(Self.variable), value.pointee != 0 {
      self = .environment
    } else if let credential, (try? FileSystem.kind(of: credential)) != nil {
      self = .file(credential)
    } else {
      self = .prompt
    }
  }

  var needsPerson: Bool { if case .prompt = self { true } else { false } }

  /// Reads it afresh each time. A new one is typed twice, or comes by the options `newBy`.
  func read(newBy options: String? = nil) throws -> Passphrase {
    let isNew = options != nil
    switch self {
    case .file(let path):
      return try locating("The passphrase file") { try Passphrase(contentsOfFile: path) }
    case .environment:
      let value = getenv(Self.variable)
      let bytes = UnsafeRawBufferPointer(start: value, count: value.map { strlen($0) } ?? 0)
      return try Passphrase(encoded: SecretBytes(copying: bytes), droppingLineEnd: true)
    case .prompt:
      guard let terminal = Terminal() else {
        let message = "A passphrase is needed, and there is no terminal to ask on."
        let hint = "Use \(options ?? "--passphrase-file, or --locked")."
        if isNew { throw UsageError(message: message, hint: hint) }
        throw CofferError(.locked, "The vault is locked. " + message, hint: hint)
      }
      let passphrase = try terminal.readSecret(
        prompt: isNew ? "New passphrase: " : "Passphrase: ", isNew: isNew)
      guard isNew else { return passphrase }
      try passphrase.checkStrength()
      guard try terminal.readSecret(prompt: "Again: ", isNew: true) == passphrase else {
        throw CofferError(
          .invalidInput, "The two passphrases differ.", hint: "Nothing was changed.")
      }
      return passphrase
    }
  }
}
