import CofferSQL

/// Makes a user's temporary `AFTER` trigger do the work of the keys between compartments first.
///
/// It may fire before their own triggers. It would then see children that should be gone, get round
/// `RESTRICT`, or end the row's triggers with `RAISE` before its key was queued. A trigger that is
/// stored in a file needs none of this, since it fires after all temporary ones.
package struct KeysBeforeTriggers {
  package let objects: CrossFileObjects

  package init(objects: CrossFileObjects) { self.objects = objects }

  /// `definition` as it is, unless it makes an `AFTER` trigger on a table with such a key.
  package func adapt(_ definition: String) -> String {
    let sql = SQLText(definition)
    guard let head = SchemaStatement(sql), let table = head.table, let event = head.event,
      sql.is(head.nameSpan.upperBound, "after"),
      let body = sql.topLevel(head.bodyStart..<sql.tokens.count).first(where: {
        sql.is($0, "begin")
          && sql.is(
            $0 + 1, anyOf: "select", "insert", "replace", "update", "delete", "with", "values")
      })
    else { return definition }
    let keys = ForeignKeyTriggers.all(in: objects.schema)
    let steps =
      keys.filter { $0.key.child == table }.flatMap { $0.queueChild(on: event) }
      + keys.filter { $0.key.parent == table }.flatMap { parentSteps(of: $0, on: event) }
    return sql.replacing([(body..<body + 1, "BEGIN " + steps.map { $0 + "; " }.joined())])
  }

  private func parentSteps(of triggers: ForeignKeyTriggers, on event: TableReferences.Event)
    -> [String]
  {
    switch event {
    case .insert:
      [triggers.settleInsert]
    case .update:
      [triggers.settleUpdate, triggers.queueParent(on: event)]
        + (actsFirst(triggers.key, on: event) ? [triggers.actOnUpdate] : [])
    case .delete:
      [triggers.queueParent(on: event)]
        + (actsFirst(triggers.key, on: event) ? [triggers.actOnDelete] : [])
    }
  }

  /// An action that comes back to the parent must not run inside the user's trigger, which would
  /// then not fire for the rows that it reaches.
  private func actsFirst(_ key: ForeignKey, on event: TableReferences.Event) -> Bool {
    (event == .delete ? key.onDelete : key.onUpdate) != .noAction && objects.isOpen(key.child)
      && !WriteGraph(schema: objects.schema).writes(following: event, of: key)
        .contains(WriteGraph.Write(table: key.parent, event: event))
  }
}
