import CofferSQL

extension Name {
  /// The prefix of Coffer's own tables, views, triggers and savepoints.
  package static let reservedPrefix: String = "_coffer_"

  /// The virtual table that a shadow table of this name belongs to.
  package var ownerIfShadow: Name {
    Name(String(description.reversed().drop { $0 != "_" }.dropFirst().reversed()))
  }
}
