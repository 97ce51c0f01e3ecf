import Coffer
import FoundationEssentials

extension Verb {
  private static let checkChain: Option = Option(
    name: "verify", help: "Check that no entry was altered or removed; exit 6 if one was.")
  private static let last: Option = Option(
    name: "last", value: "N", help: "Show only the newest N entries.")

  static let audit: Verb = Verb(
    name: "audit", summary: "Show or verify the audit log.", options: [checkChain, last],
    details:
      "The log holds no stored value. Showing it works with --locked; verifying takes the passphrase.",
    example: "coffer audit --last 20"
  ) { invocation in
    if invocation.has(checkChain) {
      let count = try await invocation.withVault(unlockingIf: { _ in false }) { vault in
        try await vault.verifyAuditLog(with: invocation.passphrase(for: vault))
      }
      return try invocation.print(
        json: JSON(["sound": .bool(true), "checked": JSON(count)]),
        text: "The audit log is intact. Entries: \(count).")
    }
    guard let limit = Int(invocation.value(last) ?? String(Int.max)), limit >= 0 else {
      throw invocation.mistake("--last takes a number.")
    }
    let entries = try await invocation.withVault(unlockingIf: invocation.unlocksWithoutAsking) {
      try await $0.auditLog(limit: limit)
    }
    let objects = entries.map { entry in
      JSON([
        "time": .text(entry.time.formatted(.iso8601)), "event": JSON(describing: entry.event),
        "table": JSON(describing: entry.table), "count": JSON(entry.count),
        "note": JSON(describing: entry.note),
      ])
    }
    let rows = entries.map {
      [$0.time.formatted(.iso8601), "\($0.event)", $0.table ?? "", "\($0.count)", $0.note ?? ""]
    }
    try invocation.print(
      json: JSON(["entries": .array(objects)]),
      text: TextTable(
        header: ["time", "event", "table", "count", "note"], rows: rows, numeric: [3]
      ).text)
  }
}
