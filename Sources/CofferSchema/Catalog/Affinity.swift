import CofferCore

/// What SQLite turns a column's values into, by its own rules for the declared type.
package enum Affinity: String {
  case text, blob, integer, real, numeric
  /// No type, or `ANY`. It converts nothing, as `blob` does not.
  case untyped

  package init(declared: String) {
    let type = declared.folded
    func has(_ parts: String...) -> Bool {
      parts.contains { type.utf8.firstRange(of: $0.utf8) != nil }
    }
    self =
      if has("int") {
        .integer
      } else if has("char", "clob", "text") {
        .text
      } else if has("blob") {
        .blob
      } else if type.isEmpty || type == "any" {
        .untyped
      } else {
        has("real", "floa", "doub") ? .real : .numeric
      }
  }
}
