/// About 120 bytes.
struct Item: Codable, Sendable {
  let id: Int64
  let code: String
  let name: String
  let note: String
  let amount: Int64
  let score: Double

  static let table: String = """
    CREATE TABLE items (id INTEGER PRIMARY KEY, code TEXT NOT NULL, name TEXT NOT NULL, \
    note TEXT NOT NULL, amount INTEGER NOT NULL, score REAL NOT NULL)
    """
  static let index: String = "CREATE INDEX items_by_code ON items (code)"
  static let cardTable: String =
    "CREATE TABLE cards (id INTEGER PRIMARY KEY, item INTEGER NOT NULL)"

  /// The same for the same id.
  init(id: Int) {
    var random = SplitMix(seed: id)
    func letters(_ count: Int) -> String {
      String(unsafeUninitializedCapacity: count) { text in
        for index in 0..<count { text[index] = 97 + UInt8(random.next() % 26) }
        return count
      }
    }
    self.id = Int64(id)
    code = letters(16)
    name = letters(24)
    note = letters(62)
    amount = Int64(random.next() % 100_000)
    score = Double(random.next() % 1_000) / 8 + 0.01
  }

  init(id: Int64, code: String, name: String, note: String, amount: Int64, score: Double) {
    self.id = id
    self.code = code
    self.name = name
    self.note = note
    self.amount = amount
    self.score = score
  }

  /// Depends on every field. Sums of these are the answers that are compared.
  var digest: Int {
    Int(id) &* 31 &+ Int(amount) &+ Int(score * 8) &+ Self.digest(code) &+ Self.digest(name) &* 3
      &+ Self.digest(note) &* 7
  }

  private static func digest(_ text: String) -> Int { text.utf8.count &* Int(text.utf8.last ?? 0) }
}

struct SplitMix {
  private var state: UInt64

  init(seed: Int) { state = UInt64(seed) &* 0xD134_2543_DE82_EF95 }

  mutating func next() -> UInt64 {
    state &+= 0x9E37_79B9_7F4A_7C15
    var mixed = (state ^ state >> 30) &* 0xBF58_476D_1CE4_E5B9
    mixed = (mixed ^ mixed >> 27) &* 0x94D0_49BB_1331_11EB
    return mixed ^ mixed >> 31
  }

  mutating func keys(_ count: Int, upTo limit: Int) -> [Int64] {
    (0..<count).map { _ in Int64(next() % UInt64(limit)) + 1 }
  }
}
