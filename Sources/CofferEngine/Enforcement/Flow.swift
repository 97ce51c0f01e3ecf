import CofferCore
import CofferSQL

/// The ways in which a statement could carry data to a lower class. Most statements have none.
package struct Flow {
  struct Place: Hashable {
    let table: Name
    /// Nil for a temporary table, which is as high as what it has been given.
    let classification: Classification?
  }

  struct Source: Hashable {
    let place: Place
    /// Nil for an expression or a whole row.
    let column: Name?
    /// Whether it is exempt if its values turn out to be integers or UUIDs.
    var isPerhapsKey: Bool = false
  }

  struct Path {
    let sources: Set<Source>
    let target: Place
  }

  var paths: [Path] = []

}
