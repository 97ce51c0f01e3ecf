import Coffer

extension JSON {

  init(counts: [String: Int]) {
    self = .object(counts.sorted { $0.key < $1.key }.map { ($0, JSON($1)) })
  }

  init(texts: [String]) { self = .array(texts.map(JSON.text)) }
}
