/// The temporary tables and triggers that enforce one foreign key between compartments.
///
/// A trigger that checked at once would refuse valid statements, since a key may dangle until its
/// statement ends. So triggers only queue keys, for `ForeignKeyChecks`, and run the actions.
struct ForeignKeyTriggers {
  /// Why a key is in the `removed` queue.
  enum Removal: Int {
    /// It needs only the check.
    case suspected = 0
    case deleted = 1
    case changed = 2
  }

  private static let prefix: String = Schema.reservedPrefix + "fk_"

  let key: ForeignKey
  private let number: Int

  init(_ key: ForeignKey, number: Int) {
    self.key = key
    self.number = number
  }

  /// Keys that child rows have taken.
  var added: String { name("added") }
  /// Keys that parent rows have given up.
  var removed: String { name("removed") }
  /// Keys of the parent rows that the row being written clashes with.
  var victims: String { name("victims") }

  /// Which foreign key one of these tables belongs to.
  static func number(in table: Name) -> Int? {
    guard table.hasPrefix(prefix) else { return nil }
    return Int(table.description.dropFirst(prefix.count).prefix(while: \.isNumber))
  }

  /// An insert into such a table is compiled to nothing for a statement that cannot replace.
  /// Otherwise every insert into the parent would open the child's file for writing.
  static func servesOnlyReplace(_ table: Name) -> Bool {
    table.description.hasSuffix("_victims") || isSettling(table)
  }

  /// With one side closed, the other's keys are still queued, and the check then throws "locked".
  func definitions(childIsOpen: Bool, parentIsOpen: Bool) -> [String] {
    (childIsOpen ? childQueue : []) + (parentIsOpen ? parentQueue + victimSearch : [])
      + (childIsOpen && parentIsOpen ? actions : [])
  }

  /// A user's temporary trigger may fire before these. So that the children which it adds are not
  /// taken for a replaced row's, it is made to settle that row first.
  func settlingFirst(_ definition: String) -> String {
    let sql = SQLText(definition)
    guard let head = SchemaStatement(sql), head.type == .trigger, head.table == key.parent,
      case let event = head.nameSpan.upperBound, sql.is(event, "after"),
      !sql.is(event + 1, "delete"),
      let body = sql.topLevel(event..<sql.tokens.count).first(where: {
        sql.is($0, "begin")
          && sql.is(
            $0 + 1, anyOf: "select", "insert", "replace", "update", "delete", "with", "values")
      })
    else { return definition }
    return sql.replacing([
      (body..<body + 1, "BEGIN \(sql.is(event + 1, "insert") ? settleInsert : settleUpdate);")
    ])
  }

  static func isSettling(_ table: Name) -> Bool { table.description.hasSuffix("_settle") }

  private var childQueue: [String] {
    let isSet = key.each(" AND ") { "NEW.\($1.child.quoted) IS NOT NULL" }
    let hasChanged = key.each(" OR ") {
      "OLD.\($1.child.quoted) IS NOT NEW.\($1.child.quoted) COLLATE BINARY"
    }
    let queue = "INSERT INTO \(added) VALUES (\(key.each { "NEW.\($1.child.quoted)" }))"
    return [
      "CREATE TEMP TABLE \(added) (\(numbered("k")))",
      trigger(name("child_insert"), "AFTER INSERT ON \(key.child.quoted) WHEN \(isSet)", queue),
      trigger(
        name("child_update"),
        "AFTER \(update(of: \.child)) ON \(key.child.quoted) WHEN \(isSet) AND (\(hasChanged))",
        queue),
    ]
  }

  private var parentQueue: [String] {
    [
      "CREATE TEMP TABLE \(removed) (why, \(typed("k")), \(numbered("n")))",
      trigger(
        name("parent_delete"), "AFTER DELETE ON \(key.parent.quoted)",
        queueRemoval(.deleted, parentKey("OLD"))),
      trigger(
        name("parent_update"), parentKeyChange,
        "INSERT INTO \(removed) VALUES (\(Removal.changed.rawValue), \(parentKey("OLD")), "
          + "\(parentKey("NEW")))"),
    ]
  }

  /// `REPLACE` deletes rows without firing their triggers. Before each write this notes the rows
  /// in the way; if the write then happens, those that are gone or taken over were replaced.
  ///
  /// In `victims`, k is the key of a row in the way, o the old key of the row being written (NULL
  /// for an insert) and n its new key. Writes nest, so each clears away only its own notes.
  private var victimSearch: [String] {
    let (parent, nulls) = (key.parent.quoted, key.each { _, _ in "NULL" })
    func finds(owner: String) -> [String] {
      key.parentConflicts.map { conflict in
        """
        INSERT INTO \(victims) (why, \(numbered("k")), \(numbered("o")))
        SELECT 0, \(key.each { $1.parent.quoted }), \(owner) FROM \(parent) WHERE \(conflict)
        """
      }
    }
    func same(_ own: String, _ written: String) -> String {
      "(" + key.each(" AND ") { i, _ in "\(victims).\(own)\(i) IS NEW.\(written)\(i)" } + ")"
    }
    let wasReplaced =
      "NOT \(same("k", "o")) AND (\(same("k", "n")) OR NOT EXISTS \(parentRow(victims + ".k")))"
    let isSettled = "why OR \(same("k", "o")) OR \(same("o", "o"))"
    return [
      "CREATE TEMP TABLE \(victims) (why, \(typed("k")), \(numbered("o")), \(numbered("n")))",
      "CREATE TEMP VIEW \(settle) (\(numbered("o")), \(numbered("n"))) AS SELECT \(nulls), \(nulls)",
      trigger(name("before_insert"), "BEFORE INSERT ON \(parent)", finds(owner: nulls)),
      trigger(name("before_update"), "BEFORE UPDATE ON \(parent)", finds(owner: parentKey("OLD"))),
      trigger(name("after_insert"), "AFTER INSERT ON \(parent)", settleInsert),
      trigger(name("after_update"), "AFTER UPDATE ON \(parent)", settleUpdate),
      trigger(
        settle + "_insert", "INSTEAD OF INSERT ON \(settle)",
        [
          """
          UPDATE \(victims) SET why = \(Removal.deleted.rawValue), (\(numbered("n"))) = \(parentRow("NEW.n"))
          WHERE \(wasReplaced)
          """,
          """
          INSERT INTO \(removed) (why, \(numbered("k")))
          SELECT why, \(numbered("k")) FROM \(victims) WHERE \(isSettled)
          """,
          "DELETE FROM \(victims) WHERE \(isSettled)",
        ]),
    ]
  }

  private var settle: String { name("settle") }

  private var settleInsert: String {
    "INSERT INTO \(settle) VALUES (\(key.each { _, _ in "NULL" }), \(parentKey("NEW")))"
  }

  private var settleUpdate: String {
    "INSERT INTO \(settle) VALUES (\(parentKey("OLD")), \(parentKey("NEW")))"
  }

  /// An outer `OR REPLACE` or `OR IGNORE` overrides the conflict clauses in its triggers, except
  /// behind a `DELETE`. So each action that an insert or update causes hangs on one.
  private var actions: [String] {
    var definitions: [String] = []
    let queued: (Int, ForeignKey.Column) -> String = { i, _ in "OLD.k\(i)" }
    if let direct = key.statement(key.onDelete, old: { "OLD.\($1.parent.quoted)" }, new: nil),
      let replaced = key.statement(key.onDelete, old: queued, new: nil)
    {
      // SQLite acts before it writes the new row. Here the row is there already, and a cascade
      // that comes back round must not take it away unnoticed.
      let newRowSurvives = """
        SELECT RAISE(ABORT, \(key.violationMessage.quotedLiteral))
        WHERE OLD.n0 IS NOT NULL AND NOT EXISTS \(parentRow("OLD.n"))
        """
      definitions += [
        trigger(name("on_delete"), "AFTER DELETE ON \(key.parent.quoted)", direct),
        trigger(
          name("on_replace"), "AFTER DELETE ON \(victims) WHEN OLD.why", [replaced, newRowSurvives]),
      ]
    }
    if let action = key.statement(key.onUpdate, old: queued, new: { i, _ in "OLD.n\(i)" }) {
      let moves = name("moves")
      definitions += [
        "CREATE TEMP TABLE \(moves) (\(typed("k")), \(numbered("n")))",
        trigger(
          name("on_update"), parentKeyChange,
          [
            // Triggers fire in no certain order. A replaced row's children must go before others
            // move to its key.
            settleUpdate,
            "INSERT INTO \(moves) VALUES (\(parentKey("OLD")), \(parentKey("NEW")))",
            "DELETE FROM \(moves)",
          ]),
        trigger(name("on_move"), "AFTER DELETE ON \(moves)", action),
      ]
    }
    return definitions
  }

  private var parentKeyChange: String {
    let hasChanged = key.each(" OR ") { "OLD.\($1.parent.quoted) IS NOT NEW.\($1.parent.quoted)" }
    return "AFTER \(update(of: \.parent)) ON \(key.parent.quoted) WHEN \(hasChanged)"
  }

  private func update(of column: (ForeignKey.Column) -> Name) -> String {
    key.isGenerated ? "UPDATE" : "UPDATE OF \(key.each { column($1).quoted }), rowid, oid, _rowid_"
  }

  private func queueRemoval(_ why: Removal, _ values: String) -> String {
    "INSERT INTO \(removed) (why, \(numbered("k"))) VALUES (\(why.rawValue), \(values))"
  }

  /// A subquery for the key of the parent row that has the key in the columns `prefix`0, 1 and on.
  private func parentRow(_ prefix: String) -> String {
    """
    (SELECT \(parentKey("p")) FROM \(key.parent.quoted) AS p
    WHERE \(key.each(" AND ") { "p.\($1.parent.quoted) = \(prefix)\($0)" }))
    """
  }

  private func parentKey(_ row: String) -> String { key.each { "\(row).\($1.parent.quoted)" } }

  private func numbered(_ letter: String) -> String { key.each { i, _ in "\(letter)\(i)" } }

  private func typed(_ letter: String) -> String {
    key.each { "\(letter)\($0) \($1.affinity) COLLATE \($1.collation.quoted)" }
  }

  private func name(_ part: String) -> String { "\(Self.prefix)\(number)_\(part)" }

  private func trigger(_ name: String, _ event: String, _ step: String) -> String {
    trigger(name, event, [step])
  }

  private func trigger(_ name: String, _ event: String, _ steps: [String]) -> String {
    "CREATE TEMP TRIGGER \(name) \(event) BEGIN \(steps.map { $0 + "; " }.joined())END"
  }
}
