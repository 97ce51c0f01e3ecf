import CofferSQL

extension Connection {
  /// Runs `body` with the schema and shadow tables open to writing, and `CHECK` constraints off.
  func withoutDefences(_ body: () throws -> Void) throws {
    try set(.defensive, false)
    let outcome = Result {
      try run("PRAGMA ignore_check_constraints = ON")
      try body()
    }
    try set(.defensive, true)
    try run("PRAGMA ignore_check_constraints = OFF")
    try outcome.get()
  }
}
