import CofferCore
import CofferSQL

/// The pragmas that user SQL may run. Every other one is refused, so a pragma that a later
/// SQLCipher adds is refused too.
enum Pragmas {
  /// They change no setting, whatever their argument.
  private static let questions: Set<Name> = [
    "table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo",
    "foreign_key_list", "foreign_key_check", "integrity_check", "quick_check", "optimize",
    "collation_list", "function_list", "module_list", "pragma_list", "compile_options",
    "database_list",
  ]

  /// They may be read, but not set.
  private static let settings: Set<Name> = [
    "application_id", "user_version", "schema_version", "data_version", "encoding", "page_size",
    "page_count", "freelist_count", "auto_vacuum", "journal_mode", "synchronous", "temp_store",
    "secure_delete", "cache_size", "foreign_keys", "defer_foreign_keys", "recursive_triggers",
    "query_only", "cipher_version", "cipher_provider", "cipher_provider_version",
  ]

  static func allows(_ name: Name, argument: String?, inMigration: Bool) -> Bool {
    if questions.contains(name) { return true }
    guard let argument else { return settings.contains(name) }
    if name == "user_version" || name == "application_id" { return inMigration }
    // Turning `defer_foreign_keys` off again would make SQLite forget the violations so far.
    return (name == "foreign_keys" || name == "defer_foreign_keys")
      && ["on", "1", "true", "yes"].contains(argument.folded)
  }
}
