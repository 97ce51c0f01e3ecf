import Foundation
import TestSupport
import Testing

@Suite struct HelpTests {
  let workspace: Workspace

  init() throws { workspace = try Workspace() }

  @Test func eachVerbHasAnExampleAndIsInTheManualAndTheReference() async throws {
    let verbs =
      try JSONSerialization.jsonObject(with: Data(await workspace.ok("help", "--json")))
      as! [[String: Any]]
    let page = try await Subprocess.run(
      ["groff", "-man", "-Tutf8", "-ww", "-P-cbu", "-rLL=200n"],
      input: Array(await workspace.ok("help", "--man").utf8))
    let reference = try String(contentsOfFile: projectRoot + "/docs/cli.md", encoding: .utf8)
    #expect(page.status == 0 && page.errors == "" && verbs.count > 40)
    for verb in verbs {
      let words = (verb["name"] as! String).split(separator: " ").map(String.init)
      let help = try await workspace.start(words + ["--help"]).finish().output
      #expect(
        help.split(separator: "Example:").last!.contains("coffer " + words.joined(separator: " ")))
      #expect(
        page.output.contains(verb["usage"] as! String)
          && (verb["options"] as! [String]).allSatisfy(page.output.contains))
      #expect(reference.contains("`" + words[0]), "\(words)")
    }
  }

  @Test(
    arguments: ["bash", "zsh", "fish"],
    [
      ("mi", "migrate"), ("keychain up", "update"), ("migrate --dr", "--dry-run"),
      ("init --json --kdf-cost st", "strong"),
    ])
  func shellsComplete(shell: String, line: (typed: String, offered: String)) async throws {
    let script = try workspace.directory.write(
      await workspace.ok("completions", shell).utf8, to: "script")
    let driver =
      switch shell {
      case "bash":
        #"source \#(script); COMP_WORDS=(coffer \#(line.typed)); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _coffer; echo "${COMPREPLY[@]}""#
      case "zsh":
        #"compdef() { :; }; compadd() { print -- ${(M)found:#$words[CURRENT]*}; }; source \#(script); words=(coffer \#(line.typed)); CURRENT=$#words; _coffer"#
      default:
        "function coffer; end; source \(script); complete -C 'coffer \(line.typed)' | string split -f1 \\t"
      }
    let outcome = try await Subprocess.run(
      [shell, "-c", driver], environment: ["HOME": workspace.directory.path])
    #expect(outcome.lines == [line.offered], "\(outcome.errors)")
  }
}
