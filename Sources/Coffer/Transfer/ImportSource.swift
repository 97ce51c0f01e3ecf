/// What kind of file is offered for an import, by its first bytes.
package enum ImportSource {
  case database, text

  package init(_ path: String) throws {
    self = try path != "-" && SourceDatabase.isDatabase(path) ? .database : .text
  }
}
