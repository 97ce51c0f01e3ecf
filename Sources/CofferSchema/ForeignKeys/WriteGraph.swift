import CofferCore
import CofferSQL

/// Which writes can follow from one, through triggers and the actions of foreign keys.
///
/// SQLite lets no trigger fire inside itself, so it matters whether a write can come back to its
/// table. This errs towards saying that it can.
package struct WriteGraph {
  package struct Write: Hashable {
    package let table: Name
    let event: TableReferences.Event
  }

  package let schema: Schema

  package init(schema: Schema) { self.schema = schema }

  /// Everything that may be written when `key` acts on `event` in its parent.
  package func writes(following event: TableReferences.Event, of key: ForeignKey) -> Set<Write> {
    let action = event == .delete ? key.onDelete : key.onUpdate
    var pending = Self.write(by: action, on: event, in: key.child)
    var found: Set<Write> = []
    while let write = pending.popLast() {
      guard found.insert(write).inserted else { continue }
      pending += byTriggers(on: write) + byKeys(on: write)
    }
    return found
  }

  private func byTriggers(on write: Write) -> [Write] {
    schema.catalog.objects.filter { $0.type == .trigger && $0.table == write.table }
      .map { SQLText($0.sql ?? "") }
      .filter { SchemaStatement($0)?.event == write.event }
      .flatMap { sql in
        let upserts = sql.tokens.indices.contains { sql.has(at: $0, "do", "update") }
        return TableReferences(sql).references.flatMap { reference -> [Write] in
          guard case .target(let event) = reference.role else { return [] }
          return (upserts ? [event, .update] : [event]).map {
            Write(table: reference.name, event: $0)
          }
        }
      }
  }

  private func byKeys(on write: Write) -> [Write] {
    schema.catalog.tables.flatMap { child in
      child.references.filter { $0.parent == write.table }.flatMap { key in
        let deletes = write.event == .delete || schema.mayReplace
        // The catalog does not say which keys have an action on update.
        let updates =
          write.event == .update && schema[child.name]?.sql?.holds(word: "update") == true
        return (deletes ? Self.write(by: key.onDelete, on: .delete, in: child.name) : [])
          + (updates ? [Write(table: child.name, event: .update)] : [])
      }
    }
  }

  private static func write(
    by action: ForeignKey.Action, on event: TableReferences.Event, in child: Name
  ) -> [Write] {
    switch action {
    case .noAction, .restrict: []
    case .cascade: [Write(table: child, event: event)]
    case .setNull, .setDefault: [Write(table: child, event: .update)]
    }
  }
}
