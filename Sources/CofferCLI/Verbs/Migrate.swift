import Coffer

extension Verb {
  static let migrate: Verb = Verb(
    name: "migrate", summary: "Apply the pending migrations.", options: [.defaultClass],
    details: """
      Migrations are files named <number>_<name>.sql, applied in numeric order, each as one atomic
      commit. `-- coffer:class CLASS` above each CREATE TABLE says where the table lives.
      """, example: "coffer migrate --schemas Schemas"
  ) { invocation in
    let applied = try await invocation.withVault { vault in
      try await vault.migrate(
        from: invocation.schemasPath,
        defaultClassification: invocation.value(.defaultClass).flatMap(Classification.init)
      ) { migration in
        if !invocation.has(.json) { try? Console.print("Applied \(migration.label)") }
      }
    }
    guard applied.isEmpty || invocation.has(.json) else { return }
    try invocation.print(
      json: JSON(["applied": .array(applied.map(\.json))]), text: "The vault is up to date.")
  }
}

extension Migration {
  var label: String { "\(version)_\(name)".escapingControls }

  var json: JSON {
    JSON(["version": .text(version), "name": .text(name), "state": JSON(describing: state)])
  }
}
