import Foundation
import TestSupport
import Testing

@Suite struct MigrationCLITests {
  @Test func fromANewFileToARollback() async throws {
    var coffer = try Workspace()
    coffer.environment["COFFER_SCHEMAS"] = coffer.directory["Schemas"]
    #expect(
      try await coffer.ok("new", "Add", "notes") == coffer.directory["Schemas/001_add_notes.sql"]
        + "\n")
    try coffer.directory.write(
      "CREATE TABLE notes (n);\n-- migrate:down\nDROP TABLE notes;".utf8,
      to: "Schemas/001_add_notes.sql")
    let lint = try await coffer.run("lint", "--json")
    #expect(
      lint.status == 5
        && lint.output.contains(#""line":1,"severity":"error","kind":"missing-class""#))
    #expect(
      try await coffer.ok("lint", "--default-class", "sensitive", "--strict")
        == "0 errors, 0 warnings.\n")

    try await coffer.ok("init", "--kdf-cost", "test")
    #expect(
      try await coffer.ok("migrate", "--dry-run", "--default-class", "sensitive").contains(
        "creates table notes as sensitive/complete"))
    #expect(try await coffer.run("status", "--check").status == 8)
    try await coffer.ok("migrate", "--default-class", "sensitive")
    #expect(
      try await coffer.ok("schema", "--locked")
        == "-- coffer:class sensitive\n-- coffer:retain forever\nCREATE TABLE notes (n);\n")
    #expect(try await coffer.run("rollback").status == 2)
    #expect(try await coffer.ok("rollback", "--yes") == "Rolled back 1_add_notes\n")
    #expect(
      try await coffer.ok("baseline", "1", "--json").hasPrefix(#"{"recorded":[{"version":"1""#))
    try FileSystem.remove(coffer.directory["Schemas/001_add_notes.sql"])
    #expect(try await coffer.run("repair").status == 2)
    #expect(try await coffer.ok("repair", "--yes") == "Forgot the missing 1_add_notes\n")
    try await coffer.ok("status", "--check")
  }

  @Test func embeddedSourceCompilesToTheSameText() async throws {
    var coffer = try Workspace()
    coffer.environment["COFFER_SCHEMAS"] = coffer.directory["Schemas"]
    let text = "SELECT '\"\"\"#', '\\#(x)', '\\(y)';\n\n\t-- é\n"
    try coffer.directory.write(text.utf8, to: "Schemas/1_odd.sql")
    let stand =
      "struct Migrations { let embedding: [String: String] }\nprint(Migrations.embedded.embedding[\"1_odd.sql\"]!, terminator: \"\")"
    let source = try await coffer.ok("embed").replacing("import Coffer", with: "") + stand
    let built = try await Subprocess.run(
      [
        "swiftc", coffer.directory.write(source.utf8, to: "main.swift"), "-o",
        coffer.directory["main"],
      ], environment: ["HOME": environmentValue("HOME") ?? coffer.directory.path])
    try #require(built.status == 0, "\(built.errors)")
    #expect(try await Subprocess.run([coffer.directory["main"]]).output == text)
  }
}
