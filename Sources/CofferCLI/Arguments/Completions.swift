/// Completion scripts, made from the verbs' declarations. Where they know no words, they offer files.
enum Completions: String, CaseIterable {
  case bash, zsh, fish

  func script(for verbs: [Verb]) -> String {
    switch self {
    case .bash:
      """
      \(Self.candidates(verbs))

      _coffer() {
        local words
        words=$(_coffer_candidates "${COMP_WORDS[*]:1:COMP_CWORD-1}" "${COMP_WORDS[COMP_CWORD]}")
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}")
      }
      complete -o default -F _coffer coffer
      """
    case .zsh:
      """
      #compdef coffer
      \(Self.candidates(verbs))

      _coffer() {
        local -a found
        found=(${=$(_coffer_candidates "${words[2,CURRENT-1]}" "${words[CURRENT]}")})
        if (( $#found )); then compadd -a found; else _files; fi
      }
      if [[ $funcstack[1] == _coffer ]]; then _coffer "$@"; else compdef _coffer coffer; fi
      """
    case .fish: Self.fishScript(verbs)
    }
  }

  /// By the words that come before, those that may follow.
  private static func followers(_ verbs: [Verb]) -> [(before: String, words: [String])] {
    let names = verbs.map { $0.name.split(separator: " ").map(String.init) }
    let firsts = Set(names.map { $0[0] }).sorted()
    let families = firsts.map { first in
      (before: first, words: names.filter { $0[0] == first }.flatMap { $0.dropFirst() })
    }
    return [("", firsts), ("help", firsts), ("completions", allCases.map(\.rawValue))]
      + families.filter { !$0.words.isEmpty }
  }

  /// A function of the words so far and the one being typed, in what bash and zsh have in common.
  private static func candidates(_ verbs: [Verb]) -> String {
    func arm(_ pattern: String, _ words: [String]) -> String {
      "    \(pattern)) echo '\(words.joined(separator: " "))' ;;"
    }
    let arms =
      verbs.map { arm("'\($0.name) '*'|-'*", $0.allOptions.map { "--" + $0.name }) }
      + verbs.flatMap { verb in
        verb.options.filter { !$0.choices.isEmpty }.map {
          arm("'\(verb.name) '*'--\($0.name) |'*", $0.choices)
        }
      }
      + followers(verbs).map { arm("'\($0.before) |'*", $0.words) }
    return (["_coffer_candidates() {", #"  case "$1 |$2" in"#] + arms + ["  esac", "}"]).joined(
      separator: "\n")
  }

  private static func fishScript(_ verbs: [Verb]) -> String {
    let helper = """
      function __coffer_after
        set -l words (commandline -opc)
        string match -q -- $argv[1] "$words[2..] "
      end
      """
    let words = followers(verbs).map {
      "complete -c coffer -f -n '__coffer_after \"\($0.before) \"' -a '\($0.words.joined(separator: " "))'"
    }
    let options = verbs.flatMap { verb in
      verb.allOptions.map { option in
        let value =
          option.value == nil
          ? ""
          : option.choices.isEmpty ? " -r" : " -x -a '\(option.choices.joined(separator: " "))'"
        let help = option.help.map { "\\'".contains($0) ? "\\\($0)" : "\($0)" }.joined()
        return
          "complete -c coffer -n '__coffer_after \"\(verb.name) *\"' -l \(option.name)\(value) -d '\(help)'"
      }
    }
    return ([helper] + words + options).joined(separator: "\n")
  }
}
