import Coffer

extension Verb {
  private static let strict: Option = Option(name: "check", help: "Exit 5 if anything is found.")

  static let doctor: Verb = Verb(
    name: "doctor", summary: "Check this machine and the vault for what would let data out.",
    options: [strict],
    details:
      "It needs no passphrase, and changes nothing. It sees its own process, not a service's.",
    example: "coffer doctor"
  ) { invocation in
    let file = invocation.value(.passphraseFile)
    let hasVault =
      try invocation.value(.vault) != nil || FileSystem.kind(of: invocation.vaultPath) != nil
    let concerns =
      hasVault
      ? try await invocation.withVault(unlockingIf: { _ in false }) {
        $0.posture(passphraseFile: file)
      }
      : Posture.concerns(passphraseFile: file)
    let objects = concerns.map {
      JSON([
        "check": JSON(describing: $0.check), "message": .text($0.description),
        "remedy": .text($0.remedy),
      ])
    }
    let lines = concerns.map { "\($0.check): \($0.description.escapingControls)\n  \($0.remedy)" }
    let summary =
      concerns.isEmpty ? "Nothing found." : "\(counted(concerns.count, "concern")) found."
    try invocation.print(
      json: JSON(["findings": .array(objects)]),
      text: (lines + [summary + (hasVault ? "" : " There is no vault here to check.")]).joined(
        separator: "\n"))
    if invocation.has(strict), !concerns.isEmpty { throw ExitStatus.refused }
  }
}
