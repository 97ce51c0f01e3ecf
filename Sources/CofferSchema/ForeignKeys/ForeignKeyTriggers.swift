import CofferSQL

/// The temporary tables and triggers that enforce one foreign key between compartments.
///
/// A trigger that checked at once would refuse valid statements, since a key may dangle until its
/// statement ends. So triggers only queue keys, for `ForeignKeyChecks`, and run the actions.
package struct ForeignKeyTriggers {
  /// Why a key is in the `removed` queue.
  package enum Removal: Int {
    /// It needs only the check.
    case suspected = 0
    case deleted = 1
    case changed = 2
  }

  private static let prefix: String = Name.reservedPrefix + "fk_"

  package let key: ForeignKey
  private let number: Int
  private let schema: Schema

  /// `number` is the key's place in the catalog.
  package init(_ number: Int, in schema: Schema) {
    key = schema.catalog.foreignKeys[number]
    self.number = number
    self.schema = schema
  }

  package static func all(in schema: Schema) -> [ForeignKeyTriggers] {
    schema.catalog.foreignKeys.indices.map { ForeignKeyTriggers($0, in: schema) }
  }

  /// Keys that child rows have taken.
  package var added: String { name("added") }
  /// Keys that parent rows have given up.
  package var removed: String { name("removed") }
  /// Keys of the parent rows that the row being written clashes with.
  package var victims: String { name("victims") }

  /// Which foreign key one of these tables belongs to.
  package static func number(in table: Name) -> Int? {
    guard table.hasPrefix(prefix) else { return nil }
    return Int(table.description.dropFirst(prefix.count).prefix(while: \.isNumber))
  }

  /// An insert into such a table is compiled to nothing for a statement that cannot replace.
  /// Otherwise every insert into the parent would open the child's file for writing.
  package static func servesOnlyReplace(_ table: Name) -> Bool {
    table.description.hasSuffix("_victims") || table.description.hasSuffix("_settle")
  }

  /// With one side closed, the other's keys are still queued, and the check then throws "locked".
  package func definitions(childIsOpen: Bool, parentIsOpen: Bool) -> [String] {
    (childIsOpen ? childQueue : []) + (parentIsOpen ? parentQueue + victimSearch : [])
      + (childIsOpen && parentIsOpen ? actions : [])
      + queueView(childIsOpen: childIsOpen, parentIsOpen: parentIsOpen)
  }

  /// For a user's `AFTER` trigger on the child.
  func queueChild(on event: TableReferences.Event) -> [String] {
    guard event != .delete else { return [] }
    let values = key.each { "NEW.\($1.child.quoted)" }
    return ["INSERT INTO \(queue) SELECT 1, \(values) WHERE \(takesKey(on: event))"]
  }

  /// For a user's `AFTER DELETE` or `AFTER UPDATE` trigger on the parent.
  func queueParent(on event: TableReferences.Event) -> String {
    "INSERT INTO \(queue) SELECT 0, \(parentKey("OLD"))"
      + (event == .update ? " WHERE \(hasParentKeyChanged)" : "")
  }

  /// A user's trigger reaches the queues through this view, which leaves its `last_insert_rowid()`
  /// as it was.
  private var queue: String { name("queue") }

  private func queueView(childIsOpen: Bool, parentIsOpen: Bool) -> [String] {
    let values = key.each { i, _ in "NEW.k\(i)" }
    let ofChild = "INSERT INTO \(added) SELECT \(values) WHERE NEW.is_child"
    let ofParent = """
      INSERT INTO \(removed) (why, \(numbered("k")))
      SELECT \(Removal.suspected.rawValue), \(values) WHERE NOT NEW.is_child
      """
    let steps = (childIsOpen ? [ofChild] : []) + (parentIsOpen ? [ofParent] : [])
    guard !steps.isEmpty else { return [] }
    return [
      "CREATE TEMP VIEW \(queue) (is_child, \(numbered("k"))) AS SELECT 0, \(key.each { _, _ in "NULL" })",
      trigger(queue + "_insert", "INSTEAD OF INSERT ON \(queue)", steps),
    ]
  }

  private func takesKey(on event: TableReferences.Event) -> String {
    let isSet = key.each(" AND ") { "NEW.\($1.child.quoted) IS NOT NULL" }
    let hasChanged = key.each(" OR ") {
      "OLD.\($1.child.quoted) IS NOT NEW.\($1.child.quoted) COLLATE BINARY"
    }
    return event == .insert ? isSet : "\(isSet) AND (\(hasChanged))"
  }

  private var childQueue: [String] {
    let step = "INSERT INTO \(added) VALUES (\(key.each { "NEW.\($1.child.quoted)" }))"
    return [
      "CREATE TEMP TABLE \(added) (\(numbered("k")))",
      trigger(
        name("child_insert"), "AFTER INSERT ON \(key.child.quoted) WHEN \(takesKey(on: .insert))",
        step),
      trigger(
        name("child_update"),
        "AFTER \(update(of: \.child)) ON \(key.child.quoted) WHEN \(takesKey(on: .update))", step),
    ]
  }

  private var parentQueue: [String] {
    [
      "CREATE TEMP TABLE \(removed) (why, \(typed("k")), \(numbered("n")))",
      trigger(
        name("parent_delete"), "AFTER DELETE ON \(key.parent.quoted)",
        "INSERT INTO \(removed) (why, \(numbered("k"))) "
          + "VALUES (\(Removal.deleted.rawValue), \(parentKey("OLD")))"),
      trigger(
        name("parent_update"), "AFTER " + parentKeyChange,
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
    let parent = key.parent.quoted
    let nulls = key.each { _, _ in "NULL" }
    // Under one of these names, the table would hide the trigger's row.
    let alias = key.parent == "old" || key.parent == "new" ? " AS p" : ""
    func finds(owner: String) -> [String] {
      conflicts.map { conflict in
        """
        INSERT INTO \(victims) (why, \(numbered("k")), \(numbered("o")))
        SELECT 0, \(key.each { $1.parent.quoted }), \(owner) FROM \(parent)\(alias) WHERE \(conflict)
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

  var settleInsert: String {
    "INSERT INTO \(settle) VALUES (\(key.each { _, _ in "NULL" }), \(parentKey("NEW")))"
  }

  var settleUpdate: String {
    "INSERT INTO \(settle) VALUES (\(parentKey("OLD")), \(parentKey("NEW")))"
  }

  /// The catalog has no condition for the rowid if columns have taken all of its names. A row can
  /// then clash in its rowid only through the primary key.
  private var conflicts: [String] {
    guard let parent = schema.policy(of: key.parent), parent.primaryKey.count == 1,
      TableShape.rowIDNames.allSatisfy({ parent[$0] != nil })
    else { return key.parentConflicts }
    return key.parentConflicts + parent.primaryKey.map { "\($0.quoted) = NEW.\($0.quoted)" }
  }

  package var refersToRowID: Bool {
    guard let column = key.columns.first, column.affinity == "INTEGER",
      schema.policy(of: key.parent)?.primaryKey == key.columns.map(\.parent), key.columns.count == 1
    else { return false }
    return schema[key.parent]?.sql.flatMap(ColumnDefinitions.init)?.canBeRowID(column.parent)
      == true
  }

  var hasParentKeyChanged: String {
    key.each(" OR ") { "OLD.\($1.parent.quoted) IS NOT NEW.\($1.parent.quoted)" }
  }

  /// A trigger's event and condition.
  var parentKeyChange: String {
    "\(update(of: \.parent)) ON \(key.parent.quoted) WHEN \(hasParentKeyChanged)"
  }

  private func update(of column: (ForeignKey.Column) -> Name) -> String {
    key.isGenerated ? "UPDATE" : "UPDATE OF \(key.each { column($1).quoted }), rowid, oid, _rowid_"
  }

  /// A subquery for the key of the parent row that has the key in the columns `prefix`0, 1 and on.
  func parentRow(_ prefix: String) -> String {
    """
    (SELECT \(parentKey("p")) FROM \(key.parent.quoted) AS p
    WHERE \(key.each(" AND ") { "p.\($1.parent.quoted) = \(prefix)\($0)" }))
    """
  }

  func parentKey(_ row: String) -> String { key.each { "\(row).\($1.parent.quoted)" } }

  func numbered(_ letter: String) -> String { key.each { i, _ in "\(letter)\(i)" } }

  func typed(_ letter: String) -> String {
    key.each { "\(letter)\($0) \($1.affinity) COLLATE \($1.collation.quoted)" }
  }

  func name(_ part: String) -> String { "\(Self.prefix)\(number)_\(part)" }

  func trigger(_ name: String, _ event: String, _ step: String) -> String {
    trigger(name, event, [step])
  }

  func trigger(_ name: String, _ event: String, _ steps: [String]) -> String {
    "CREATE TEMP TRIGGER \(name) \(event) BEGIN \(steps.map { $0 + "; " }.joined())END"
  }
}
