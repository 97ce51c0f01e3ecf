/// How far some long work has come.
public struct WorkProgress: Sendable, CustomStringConvertible {
  /// What the numbers count.
  @nonexhaustive public enum Unit: Sendable {
    /// Rows of a table, or of a text file.
    case rows
    /// Bytes of a file.
    case bytes
  }

  /// Called now and then, on another thread. It must not use the vault.
  public typealias Handler = @Sendable (WorkProgress) -> Void

  /// What is being done, such as "Copying patients".
  public let step: String
  /// How much of this step is done.
  public let done: Int
  /// How much there is, if that is known.
  public let total: Int?
  /// What `done` and `total` count.
  public let unit: Unit

  package init(_ step: String, _ done: Int, of total: Int? = nil, _ unit: Unit) {
    self.step = step
    self.done = done
    self.total = total
    self.unit = unit
  }

  /// For a status line.
  public var description: String {
    let amount = unit == .rows ? counted(done, "row") : "\(done >> 20) MiB"
    return "\(step): \(amount)" + (total.map { ", \(min(100, done * 100 / max(1, $0)))%" } ?? "")
  }
}
