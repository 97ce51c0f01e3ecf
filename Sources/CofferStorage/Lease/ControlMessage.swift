import CofferCore
import CofferKeys

/// A request on a control socket: a version, a kind, and for some kinds a secret.
package struct ControlRequest: Sendable {
  package enum Kind: UInt8, Sendable {
    case status = 1
    case lock
    /// Carries the passphrase.
    case unlock
    /// Asks for the lease.
    case handOver
    /// The sender has committed something.
    case changed
    /// The vault's keys have been destroyed.
    case wiped
    /// The sender has sealed some appends.
    case appended
    /// Carries a `Succession`.
    case succession
  }

  private static let version: UInt8 = 1

  package let kind: Kind
  package let secret: SecretBytes?

  package init(_ kind: Kind, secret: SecretBytes? = nil) {
    self.kind = kind
    self.secret = secret
  }

  init(decoding message: UnsafeRawBufferPointer) throws {
    guard message.count >= 2, message[0] == Self.version, let kind = Kind(rawValue: message[1])
    else {
      throw CofferError(
        .unsupportedFormat, "The process does not know that request.",
        hint: "It runs another release of Coffer.")
    }
    self.init(kind, secret: message.count > 2 ? SecretBytes(copying: message[2...]) : nil)
  }

  func encoded() throws -> SecretBytes {
    try SecretBytes(capacity: 2 + (secret?.count ?? 0)) { buffer in
      buffer[0] = Self.version
      buffer[1] = kind.rawValue
      try secret?.withBytes {
        UnsafeMutableRawBufferPointer(rebasing: buffer[2...]).copyMemory(from: $0)
      }
      return buffer.count
    }
  }
}

/// The answer, as JSON: how the process stands after the request.
package struct ControlReply: Codable, Sendable {
  struct Failure: Codable {
    let code: String
    let message: String
    let hint: String?
  }

  package let name: String
  package let state: String
  package let holds: Int
  package let hasLease: Bool
  var failure: Failure?

  package init(name: String, state: String, holds: Int, hasLease: Bool) {
    self.name = name
    self.state = state
    self.holds = holds
    self.hasLease = hasLease
  }
}
