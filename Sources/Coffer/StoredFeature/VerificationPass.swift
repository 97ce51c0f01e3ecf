/// One verification, as a stored feature sees it.
struct VerificationPass {
  typealias Body = () throws -> Void

  let catalog: Catalog
  /// Reads the vault's files as they were at one moment. Nothing is enforced on it.
  let sqlite: Connection
  /// The attached compartments: those whose pages and structure are sound.
  let compartments: [Compartment]
  let guards: ValueGuards
  let run: (_ check: String, _ file: String?, _ step: String, _ body: Body) throws -> Void

  /// Runs one check, and notes what it throws as a problem of the vault.
  ///
  /// - Parameters:
  ///   - name: One of those that `Verification.Problem.check` lists.
  ///   - compartment: Where a problem would be, if in one file.
  ///   - step: What the progress says meanwhile.
  ///   - body: Throws `damaged`, `constraint` or `refused` for what it finds.
  func check(_ name: String, in compartment: Compartment?, step: String, _ body: Body) throws {
    try run(name, compartment?.fileName, step, body)
  }
}
