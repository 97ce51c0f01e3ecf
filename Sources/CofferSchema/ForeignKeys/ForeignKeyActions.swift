import CofferSQL

/// The actions of a key between compartments.
///
/// SQLite runs a key's action before the parent's `AFTER` triggers, but temporary triggers fire in
/// no certain order. So a `BEFORE` trigger notes the row, and whichever `AFTER` trigger comes first
/// deletes the note, which runs the action exactly once.
///
/// An outer `OR REPLACE` or `OR IGNORE` overrides the conflict clauses in its triggers, except
/// behind a `DELETE`. That is another reason why each action hangs on one.
extension ForeignKeyTriggers {
  /// Keys of the parent rows that are being deleted.
  private var leaving: String { name("leaving") }
  /// Keys of the parent rows whose key is being changed.
  private var moving: String { name("moving") }
  /// An insert into this view runs the action for a changed key.
  private var move: String { name("move") }

  /// The tables of notes. One that is left at the end of a statement is for a row that was passed
  /// over, and does nothing if it is deleted with `why` at 0.
  package var notes: [String] {
    (key.onDelete == .noAction ? [] : [leaving]) + (key.onUpdate == .noAction ? [] : [moving])
  }

  /// An insert into such a view is compiled to nothing for a statement that changes no key.
  /// Otherwise any update of the parent could open the child's file for writing.
  package static func servesOnlyKeyChanges(_ table: Name) -> Bool {
    table.description.hasSuffix("_move")
  }

  var actions: [String] { deleteAction + updateAction }

  /// For an `AFTER DELETE` trigger on the parent.
  var actOnDelete: String {
    "DELETE FROM \(leaving) WHERE " + key.each(" AND ") { "k\($0) IS OLD.\($1.parent.quoted)" }
  }

  /// For an `AFTER UPDATE` trigger on the parent.
  var actOnUpdate: String {
    "INSERT INTO \(move) SELECT \(parentKey("OLD")), \(parentKey("NEW")) WHERE \(hasParentKeyChanged)"
  }

  private var deleteAction: [String] {
    guard let action = key.statement(key.onDelete, old: noted, new: nil) else { return [] }
    // SQLite acts before it writes the new row. Here the row is there already, and a cascade
    // that comes back round must not take it away unnoticed.
    let newRowSurvives = """
      SELECT RAISE(ABORT, \(key.violationMessage.quotedLiteral))
      WHERE OLD.n0 IS NOT NULL AND NOT EXISTS \(parentRow("OLD.n"))
      """
    return table(leaving) + [
      trigger(
        name("note_delete"), "BEFORE DELETE ON \(key.parent.quoted)", note(.deleted, in: leaving)),
      trigger(name("on_delete"), "AFTER DELETE ON \(key.parent.quoted)", actOnDelete),
      trigger(name("on_leave"), "AFTER DELETE ON \(leaving) WHEN OLD.why", action),
      trigger(
        name("on_replace"), "AFTER DELETE ON \(victims) WHEN OLD.why", [action, newRowSurvives]),
    ]
  }

  private var updateAction: [String] {
    guard let action = key.statement(key.onUpdate, old: noted, new: { i, _ in "OLD.n\(i)" }) else {
      return []
    }
    let nulls = key.each { _, _ in "NULL" }
    let isMoving = key.each(" AND ") { i, _ in "k\(i) IS NEW.k\(i)" }
    return table(moving) + [
      "CREATE TEMP VIEW \(move) (\(numbered("k")), \(numbered("n"))) AS SELECT \(nulls), \(nulls)",
      trigger(name("note_update"), "BEFORE " + parentKeyChange, note(.suspected, in: moving)),
      // A replaced row's children must go before others move to its key.
      trigger(name("on_update"), "AFTER " + parentKeyChange, [settleUpdate, actOnUpdate]),
      trigger(
        move + "_insert", "INSTEAD OF INSERT ON \(move)",
        [
          """
          UPDATE \(moving) SET why = \(Removal.changed.rawValue), \
          \(key.each { i, _ in "n\(i) = NEW.n\(i)" }) WHERE \(isMoving)
          """,
          "DELETE FROM \(moving) WHERE \(isMoving)",
        ]),
      trigger(name("on_move"), "AFTER DELETE ON \(moving) WHEN OLD.why", action),
    ]
  }

  /// A part of the old key, as SQLite would compare it: only a rowid brings its affinity along.
  private func noted(_ position: Int, _ column: ForeignKey.Column) -> String {
    refersToRowID ? "CAST(OLD.k\(position) AS INTEGER)" : "OLD.k\(position)"
  }

  private func table(_ name: String) -> [String] {
    [
      "CREATE TEMP TABLE \(name) (why, \(typed("k")), \(numbered("n")))",
      "CREATE INDEX temp.\(name)_by_key ON \(name) (\(numbered("k")))",
    ]
  }

  private func note(_ why: Removal, in table: String) -> String {
    "INSERT INTO \(table) (why, \(numbered("k"))) VALUES (\(why.rawValue), \(parentKey("OLD")))"
  }
}
