/// Has the user show that they are there, for the keychain items that ask for it.
struct PresenceCheck {
  let vault: Vault

  private static let denied: CofferError = CofferError(
    .presenceDenied,
    "That keychain item needs the user's presence, and the check was cancelled or failed.")

  func confirm(_ item: KeychainItem, passphrase: Passphrase?) async throws {
    switch item.presence {
    case nil:
      break
    case .passphrase:
      var given = passphrase
      if given == nil { given = try? await vault.configuration.passphraseProvider?() }
      guard let given else { throw Self.denied }
      try await vault.verify(given)
    case .authenticator, .currentEnrolment:
      guard try await authenticator().confirmPresence(for: item) else { throw Self.denied }
    }
  }

  func enrolment() async throws -> [UInt8] {
    Sodium.digest(Array(try await authenticator().enrolment()))
  }

  private func authenticator() throws -> any Authenticator {
    guard let authenticator = vault.configuration.authenticator else {
      throw CofferError(
        .presenceDenied, "That keychain item needs an authenticator, and this process has none.",
        hint: "Set one in the configuration.")
    }
    return authenticator
  }
}
