import CofferSQL
import CofferSchema

/// Works out what the renames of one migration mean for data that names a table.
///
/// Such data follows a renamed table. But if another table has the old name at the end, this was most
/// likely a rebuild, and the data stays with the name.
struct TableRenames {
  private struct Rename {
    let old: Name
    let new: Name
    /// The table's name now; nil once it is dropped.
    var current: Name?
  }

  private var renames: [Rename] = []
  /// What `CREATE TABLE … AS` has named.
  private var copied: Set<Name> = []

  mutating func noteRename(of old: Name, to new: Name) {
    replace(current: old, with: new)
    renames.append(Rename(old: old, new: new, current: new))
  }

  mutating func noteDrop(of table: Name) { replace(current: table, with: nil) }

  mutating func noteCopy(from tables: some Sequence<Name>) { copied.formUnion(tables) }

  /// `tables` are those at the end, and `read` those that the migration's other statements have read.
  func changes(givenTables tables: Set<Name>, read: Set<Name>) -> [SchemaChange] {
    renames.compactMap { rename in
      guard tables.contains(rename.old) else { return .renamedTable(rename.old, to: rename.new) }
      // A rebuild drops the earlier table, or has at least read its rows.
      guard let current = rename.current, current != rename.old,
        read.union(copied).isDisjoint(with: [rename.old, rename.new, current])
      else { return nil }
      return .reusedName(rename.old, earlierTableIsNow: current)
    }
  }

  private mutating func replace(current name: Name, with next: Name?) {
    for index in renames.indices where renames[index].current == name {
      renames[index].current = next
    }
  }
}
