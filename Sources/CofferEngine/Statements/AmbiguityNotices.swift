import CofferCore
import CofferSQL
import CofferStorage

/// Says when a property was decoded from the first of several columns of its name.
enum AmbiguityNotices {
  private static let mostRemembered: Int = 4_096

  /// The mistake is in the program, so once is enough for a process, whatever its connections,
  /// its unlocks and the spellings of the query.
  private static let given: Monitor<Set<[String]>> = Monitor([])

  /// A row may be decoded after its transaction, so this keeps hold of no part of the vault.
  static func watch(_ duplicates: DuplicateColumns, on connection: VaultConnection) {
    let onNotice = connection.settings.onNotice
    let vault = connection.layout.directory.path
    duplicates.onDoubt { message in
      let isNew = given.update { given in
        if given.count >= mostRemembered { given = [] }
        return given.insert([vault, message]).inserted
      }
      if isNew { onNotice(Notice(.ambiguousColumn, message)) }
    }
  }
}
