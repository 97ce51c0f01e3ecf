/// Liquibase's formatted SQL has no down marker: each changeset has its rollback in comments.
extension MigrationOutline {
  var isLiquibase: Bool {
    comments.prefix { $0.position == 0 }.contains {
      $0.body.folded.filter { !$0.isWhitespace }.hasPrefix("liquibaseformatted")
    }
  }

  /// Where a changeset begins, and so ends the rollback of the one before it.
  var changesetPositions: Set<Int> {
    isLiquibase ? Set(comments.filter(\.startsChangeset).map(\.position)) : []
  }

  /// The rollbacks of the changesets, the last one's first. Nil unless each has one, in plain SQL.
  var liquibaseRollback: (text: String, line: Int)? {
    var changesets: [[String]] = []
    var firstLine: Int?
    for comment in comments {
      if comment.startsChangeset { changesets.append([]) }
      guard let sql = comment.liquibaseRollback, !changesets.isEmpty else { continue }
      changesets[changesets.count - 1].append(sql)
      firstLine = firstLine ?? comment.line
    }
    let parts = changesets.reversed().map { $0.joined(separator: "\n") }
    guard let firstLine,
      !parts.contains(where: {
        $0.isEmpty || $0.contains("${") || $0.folded.contains("changesetid:")
      })
    else { return nil }
    let statements = parts.filter {
      !["empty", "not required"].contains($0.folded.prefix { $0 != ";" }.trimmed)
    }
    return (statements.joined(separator: "\n;") + "\n;", firstLine)
  }
}

extension MigrationOutline.Comment {
  /// Without its delimiters, and trimmed.
  var body: String { text.dropFirst(2).dropLast(text.hasPrefix("/*") ? 2 : 0).trimmed }

  fileprivate var startsChangeset: Bool { body.folded.hasPrefix("changeset ") }

  fileprivate var liquibaseRollback: String? {
    let start = text.hasPrefix("/*") ? "liquibase rollback" : "rollback "
    return body.folded.hasPrefix(start) ? body.dropFirst(start.count).trimmed : nil
  }
}
