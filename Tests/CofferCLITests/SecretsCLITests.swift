import Foundation
import TestSupport
import Testing

@Suite struct SecretsCLITests {
  @Test func keychain() async throws {
    let workspace = try await Workspace.pharmacy()
    try await workspace.ok(
      "keychain", "add", "--service", "s", "--account", "a", "--attribute", "env=a=b",
      input: "one\n")
    try await workspace.ok(
      "keychain", "add", "--service", "s", "--account", "b", "--accessible", "always", "--locked",
      input: "two")
    #expect(
      try await workspace.ok("keychain", "get", "--service", "s", "--account", "a") == "one\n")
    #expect(
      try await workspace.run("keychain", "get", "--service", "s", "--account", "a", "--locked")
        .status == 4)
    #expect(
      try await workspace.run("keychain", "get", "--service", "s", "--account", "c", "--locked")
        .status == 1)
    #expect(
      try await workspace.run("keychain", "add", "--service", "s", "--account", "a", input: "x")
        .status == 1)
    #expect(
      try await workspace.run(
        "keychain", "add", "--service", "s", "--account", "c", "--kind", "password", input: "x"
      ).status == 5)
    #expect(
      try await workspace.run("keychain", "add", "--service", "s", "--account", "c").status == 1)
    try await workspace.ok(
      "keychain", "update", "--service", "s", "--account", "b", "--locked", input: "2")
    #expect(
      try await workspace.ok("keychain", "get", "--service", "s", "--account", "b", "--json")
        == "{\"value\":\"2\",\"hex\":\"32\"}\n")
    let listing = try await workspace.ok("keychain", "list", "--attribute", "env=a=b", "--json")
    #expect(
      listing.contains(#""account":"a""#) && !listing.contains(#""account":"b""#)
        && !listing.contains("one"))
    #expect(try await workspace.run("keychain", "delete", "--service", "s").status == 2)
    #expect(
      try await workspace.ok("keychain", "delete", "--service", "s", "--yes")
        == "Deleted 2 items.\n")
  }

  @Test func files() async throws {
    let workspace = try await Workspace.pharmacy()
    let text = String(repeating: "0123456789abcdef", count: 200_000)
    try await workspace.ok("file", "put", "a", "--class", "highly-sensitive", input: "first")
    #expect(
      try await workspace.ok("file", "put", "a", input: text).contains("highly-sensitive/complete"))
    #expect(try await workspace.ok("file", "get", "a") == text)
    #expect(try await workspace.run("file", "get", "a", "--locked").status == 4)
    #expect(
      try await workspace.ok("file", "list", "--locked", "--json")
        == "{\"files\":[],\"partial\":true}\n")
    try await workspace.ok("file", "delete", "a")
    #expect(try await workspace.run("file", "get", "a").status == 1)
  }

  @Test func importWhileLocked() async throws {
    let workspace = try await Workspace.pharmacy()
    let rows = "Event,Patient ID\nbell,1\nbell,99\n"
    #expect(
      try await workspace.ok("import", "-", "--table", "counter_log", "--locked", input: rows)
        .contains("Sealed 2 rows"))
    #expect(
      try await workspace.run("import", "-", "--table", "patients", "--locked", input: "name\nx\n")
        .status == 4)
    let merged = try await workspace.run("sql", "SELECT count(*) AS n FROM counter_log", "--json")
    #expect(merged.output == "[{\"n\":1}]\n" && merged.errors.contains("set aside"))
    #expect(try await workspace.ok("appends", "list", "--json").contains(#""patient_id":99"#))
    try await workspace.ok("sql", "INSERT INTO patients (id, name) VALUES (99, 'Late')")
    #expect(try await workspace.ok("appends", "retry") == "1 row joined, and 0 did not.\n")
  }
}
