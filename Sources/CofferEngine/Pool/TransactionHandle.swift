import CofferCore

/// A transaction, as the pool and other threads see it.
protocol TransactionHandle: Interruptible, Sendable {
  /// Whether it runs under a hold.
  var isUnderHold: Bool { get }

  /// Whether it is a read on a thread that must not wait.
  var isBrief: Bool { get }

  /// Whether its closure has been waiting that long for a person.
  func hasIdled(for limit: Duration) -> Bool

  /// It meets the demand at its closure's next call.
  func post(_ demand: Demand)

  /// Meets what was posted on the caller's thread, unless the closure is inside a call. With
  /// `interrupting`, such a call is then cut short. Returns whether every demand has been met.
  func tryToMeetDemands(interrupting: Bool) -> Bool
}

/// What another thread wants of a transaction, however stuck its closure is.
enum Demand: Sendable {
  /// Let go of these compartments. Only a transaction that uses one of them ends.
  case release(Set<Compartment>)
  case end(CofferError)

  /// How long a statement that is running at a demand may take to finish by itself.
  private static let patience: Duration = .milliseconds(100)

  /// Returns once every one of `transactions` has met it.
  func make(of transactions: [any TransactionHandle]) { Self.make(transactions.map { ($0, self) }) }

  static func make(_ demands: [(transaction: any TransactionHandle, demand: Demand)]) {
    for (transaction, demand) in demands { transaction.post(demand) }
    let deadline = Deadline(after: patience)
    var unmet = demands.map(\.transaction)
    while true {
      unmet.removeAll { $0.tryToMeetDemands(interrupting: deadline.hasPassed) }
      if unmet.isEmpty { return }
      pause(for: .milliseconds(1))
    }
  }
}
