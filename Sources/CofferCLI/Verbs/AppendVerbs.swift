import Coffer
import FoundationEssentials

extension Verb {
  static let appendsList: Verb = Verb(
    name: "appends list", summary: "Show the appended rows that could not join their table.",
    details:
      "With --json it shows their values too. `coffer status` counts the rows that still wait.",
    example: "coffer appends list"
  ) { invocation in
    let rows = try await invocation.withVault { try await $0.setAsideRows() }
    let objects = rows.map { row in
      JSON([
        "id": JSON(Int(row.id)), "table": .text(row.table),
        "appended": .text(row.time.formatted(.iso8601)), "reason": .text(row.reason),
        "row": .object(Array(zip(row.row.columnNames, row.row.values.map(JSON.init)))),
      ])
    }
    let table = TextTable(
      header: ["id", "table", "appended", "reason"],
      rows: rows.map { ["\($0.id)", $0.table, $0.time.formatted(.iso8601), $0.reason] },
      numeric: [0])
    try invocation.print(
      json: JSON(["rows": .array(objects)]),
      text: rows.isEmpty ? "No rows are set aside." : table.text)
  }

  static let appendsRetry: Verb = Verb(
    name: "appends retry", summary: "Try the rows that were set aside again.",
    example: "coffer appends retry"
  ) { invocation in
    let (joined, left) = try await invocation.withVault {
      (try await $0.retrySetAsideRows(), try await $0.setAsideRows().count)
    }
    try invocation.print(
      json: JSON(["joined": JSON(joined), "still_set_aside": JSON(left)]),
      text: "\(counted(joined, "row")) joined, and \(left) did not.")
  }

  static let appendsDiscard: Verb = Verb(
    name: "appends discard", summary: "Delete rows that were set aside.",
    arguments: [Argument(name: "ID", takesRest: true)],
    example: "coffer appends discard 81432291 --yes"
  ) { invocation in
    let ids = invocation.arguments.compactMap { Int64($0) }
    guard ids.count == invocation.arguments.count else {
      throw invocation.mistake("An id is a number from `coffer appends list`.")
    }
    try invocation.confirm("Delete \(counted(ids.count, "row")) for good?")
    let count = try await invocation.withVault { try await $0.discardSetAsideRows(ids) }
    guard count > 0 else { throw CofferError(.notFound, "No row with that id is set aside.") }
    try invocation.print(
      json: JSON(["deleted": JSON(count)]), text: "Deleted \(counted(count, "row")).")
  }
}
