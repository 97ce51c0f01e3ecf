import Coffer
import FoundationEssentials
import Glibc

extension Verb {
  static let backup: Verb = Verb(
    name: "backup", summary: "Write the whole vault as one encrypted file.",
    arguments: [Argument(name: "FILE")], options: [.force],
    details:
      "FILE can be -, for a pipe. A running service goes on meanwhile. The passphrase or the recovery key restores it.",
    example: "coffer backup - | restic backup --stdin --stdin-filename kiosk.coffer"
  ) { invocation in
    let path = invocation.arguments[0]
    let replaces = invocation.has(.force)
    guard path != "-" || isatty(STDOUT_FILENO) == 0 else {
      throw invocation.mistake("A backup is not for a terminal. Name a file, or use a pipe.")
    }
    try OutputFile.requireFree(path, replacing: replaces)
    let summary = try await invocation.withVault(purging: false) { vault in
      if !vault.hasPassphrase, !vault.hasRecoveryKey {
        Console.note(
          "note: Only this machine's device key can restore this backup. Make a recovery key first: `coffer recovery-key`."
        )
      }
      return try await Interruption.cancelling {
        try await vault.backUp(to: path, replacing: replaces, progress: Console.show)
      }
    }
    let text = "Backed up \(summary.text)"
    if path == "-" {
      Console.note(invocation.has(.json) ? summary.json.text : text)
    } else {
      try invocation.print(json: summary.json, text: text)
    }
  }

  static let restore: Verb = Verb(
    name: "restore", summary: "Make a vault from a backup.", arguments: [Argument(name: "FILE")],
    details:
      "--vault is a new or empty directory. FILE can be -. If the backup is cut or altered, it exits 6 and leaves nothing.",
    example: "coffer restore kiosk.coffer --vault restored"
  ) { invocation in
    let configuration = try invocation.configuration()
    let source = PassphraseSource(invocation)
    let summary = try await Interruption.cancelling {
      try await Vault.restore(
        from: invocation.arguments[0], to: invocation.vaultPath, configuration: configuration,
        progress: Console.show
      ) { try source.read() }
    }
    try invocation.print(json: summary.json, text: "Restored \(summary.text)")
  }

  static let rotate: Verb = Verb(
    name: "rotate", summary: "Replace every key, and encrypt each file afresh.",
    options: [.trustZeroKey],
    details: """
      It is safe to interrupt, and needs room for a copy of the largest file. Running services wait, and
      then go on. The passphrase and the recovery key stay; exported keys stop working.
      """, example: "coffer rotate"
  ) { invocation in
    let passphrase = try invocation.passphrase()
    let configuration = try invocation.configuration()
    try await Interruption.cancelling(leaving: "The vault is whole. Run `coffer rotate` again.") {
      try await Vault.rotateKeys(
        at: invocation.vaultPath, passphrase: passphrase,
        trustingZeroKeyOf: invocation.values(.trustZeroKey).map(FileSystem.name),
        configuration: configuration,
        progress: Console.show)
    }
    try invocation.print(json: JSON(["rotated": .bool(true)]), text: "Every key is new.")
  }

  static let verify: Verb = Verb(
    name: "verify",
    summary: "Check the keybag, every page, the structure, keys, policy and audit log.",
    details:
      "It exits 6 and names the damage, or 5 if only a stored value breaks the policy. A running service goes on meanwhile.",
    example: "coffer verify"
  ) { invocation in
    let result = try await Vault.verify(
      at: invocation.vaultPath, passphrase: invocation.passphrase(),
      configuration: invocation.configuration(), progress: Console.show)
    let problems = result.problems.map {
      JSON([
        "check": .text($0.check), "file": JSON(describing: $0.file),
        "message": .text($0.description),
      ])
    }
    try invocation.print(
      json: JSON([
        "sound": .bool(result.isSound), "pages": JSON(result.pageCount),
        "problems": .array(problems),
      ]),
      text: result.isSound
        ? "The vault is sound: \(counted(result.pageCount, "page")) checked."
        : result.problems.map { "\($0.check): \($0)".escapingControls }.joined(separator: "\n"))
    guard let first = result.problems.first else { return }
    let isDamaged = result.problems.contains { $0.check != "policy" }
    let needsBackup = result.problems.contains { !["policy", "zero-key"].contains($0.check) }
    throw CofferError(
      isDamaged ? .damaged : .refused,
      "The vault has \(counted(result.problems.count, "problem")). \(first)",
      hint: needsBackup
        ? "Restore it from a backup. `coffer export --table` rescues the tables of sound files."
        : nil)
  }
}

extension Option {
  fileprivate static let trustZeroKey: Option = Option(
    name: "trust-zero-key", value: "FILE", isRepeatable: true,
    help: "Take in a file that verify found under a key of zeros. Anyone could have forged it.")
}

extension BackupSummary {
  fileprivate var json: JSON {
    JSON([
      "time": .text(time.formatted(.iso8601)), "bytes": JSON(size),
      "left_out": JSON([
        "tables": JSON(texts: leftOutTables), "device_only_items": JSON(leftOutKeychainItems),
      ]),
    ])
  }

  fileprivate var text: String {
    let leftOut =
      leftOutTables.map { "the rows of \($0)" }
      + (leftOutKeychainItems > 0
        ? [counted(leftOutKeychainItems, "this-device-only keychain item")] : [])
    return
      ("\((size + 1_023) >> 10) KiB, as of \(time.formatted(.iso8601))."
      + (leftOut.isEmpty ? "" : " Left out: \(leftOut.joined(separator: ", ")).")).escapingControls
  }
}
