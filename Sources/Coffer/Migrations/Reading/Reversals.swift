/// Where the statements of a file look as if they undo those above them. It tells a comment that
/// starts a down part from one that only reads like it.
///
/// A position is the number of statements above it.
struct Reversals {
  private struct Effect {
    enum Kind {
      case creates, adds, drops, changes
    }

    let kind: Kind
    /// What it is done to, under each name that it has before or after.
    let targets: [Name]

    /// Whether something that was there is gone afterwards.
    var takesAway: Bool { kind == .drops || kind == .changes }

    init?(_ sql: SQLText) {
      if let head = SchemaStatement(sql) {
        switch head.verb {
        case .create, .addColumn: kind = .creates
        case .drop, .dropColumn: kind = .drops
        case .renameTable, .renameColumn: kind = .changes
        }
        targets =
          if case .renameTable(let new) = head.verb { [head.name, new] } else { [head.name] }
        return
      }
      let words = sql.topLevel(sql.tokens.indices)
      guard
        let verb = words.first(where: { sql.is($0, anyOf: "insert", "replace", "update", "delete") }
        )
      else { return nil }
      var table = verb + (sql.is(verb + 1, "or") ? 3 : 1)
      if sql.is(table, anyOf: "into", "from") { table += 1 }
      if sql.is(table + 1, ".") { table += 2 }
      kind = sql.is(verb, anyOf: "update", "delete") ? .changes : .adds
      targets = sql.name(at: table).map { [$0] } ?? []
    }
  }

  /// Nil for a statement that changes nothing, such as `BEGIN`.
  private let effects: [Effect?]
  private var firstCreation: [Name: Int] = [:]
  /// By position, the last statement that may undo one above it.
  private var reach: [Int] = [-1]

  init(_ statements: [SQLText]) {
    effects = statements.map(Effect.init)
    var lastUse: [Name: Int] = [:]
    var lastLoss: [Name: Int] = [:]
    for case (let index, let effect?) in effects.enumerated() {
      for target in effect.targets {
        lastUse[target] = index
        if effect.takesAway { lastLoss[target] = index }
        if effect.kind == .creates, firstCreation[target] == nil { firstCreation[target] = index }
      }
    }
    var furthest = -1
    for effect in effects {
      let undoers = effect?.takesAway == true ? lastUse : lastLoss
      furthest = (effect?.targets ?? []).compactMap { undoers[$0] }.reduce(furthest, max)
      reach.append(furthest)
    }
  }

  /// Whether the next change drops, renames, deletes or overwrites something.
  func takesAway(at position: Int) -> Bool { next(at: position)?.takesAway == true }

  /// Whether the next change drops something that was made above.
  func dropsWhatWasMade(at position: Int) -> Bool {
    guard let effect = next(at: position), effect.kind == .drops else { return false }
    return effect.targets.contains { firstCreation[$0] ?? .max < position }
  }

  /// Whether something is changed both above and below, with a loss on one side.
  func isMirrored(at position: Int) -> Bool { reach[position] >= position }

  private func next(at position: Int) -> Effect? {
    effects[position...].first { $0 != nil } ?? nil
  }
}
