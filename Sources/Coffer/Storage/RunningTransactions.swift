/// The transactions that are running. They are few, so a search is quicker than a hash.
struct RunningTransactions {
  private(set) var values: [Store.Running] = []

  subscript(transaction: Transaction) -> Store.Running? {
    index(of: transaction).map { values[$0] }
  }

  func contains(_ transaction: Transaction) -> Bool { index(of: transaction) != nil }

  mutating func add(_ running: consuming Store.Running) { values.append(running) }

  mutating func update(_ transaction: Transaction, _ change: (inout Store.Running) -> Void) {
    if let index = index(of: transaction) { change(&values[index]) }
  }

  @discardableResult
  mutating func remove(_ transaction: Transaction) -> Store.Running? {
    index(of: transaction).map { values.remove(at: $0) }
  }

  private func index(of transaction: Transaction) -> Int? {
    values.indices.first { values[$0].transaction === transaction }
  }
}
