import Coffer

extension Verb {
  static let purge: Verb = Verb(
    name: "purge", summary: "Delete the rows and records whose retention has run out.",
    details: """
      Each unlock does this too, but pauses after a large jump of the clock. Running this says that
      the clock is right. Rows whose time is NULL or unreadable are kept, and counted. It exits 4 if
      it had to pass over something that is locked.
      """, example: "coffer purge"
  ) { invocation in
    let results = try await invocation.withVault(purging: false) { try await $0.purge() }
    let total = results.reduce(0) { $0 + $1.deleted }
    let objects = results.map { result in
      JSON([
        "name": .text(result.name), "deleted": JSON(result.deleted),
        "unreadable": JSON(result.unreadable),
        "referenced": JSON(result.referenced), "skipped": JSON(describing: result.failure?.message),
      ])
    }
    let rows = results.map { result in
      [result.name] + [result.deleted, result.unreadable, result.referenced].map(String.init) + [
        result.failure?.message ?? ""
      ]
    }
    let table = TextTable(
      header: ["name", "deleted", "unreadable time", "still referred to", "skipped"], rows: rows,
      numeric: [1, 2, 3])
    try invocation.print(
      json: JSON(["deleted": JSON(total), "tables": .array(objects)]),
      text: (rows.isEmpty ? "" : table.text + "\n\n") + "Purged \(counted(total, "row")).")
    if let failure = results.compactMap(\.failure).first { throw failure }
  }
}
