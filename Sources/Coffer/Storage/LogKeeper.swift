/// Follows the end of each log for the writer, and does all of its checkpoints.
final class LogKeeper {
  private let checkpointFrames: UInt32
  private let directory: VaultDirectory
  private var marks: [Compartment: Result<LogMark, any Error>] = [:]

  init(_ connection: VaultConnection, directory: VaultDirectory, checkpointFrames: UInt32) {
    (self.directory, self.checkpointFrames) = (directory, checkpointFrames)
    connection.sqlite.setCommitObserver { [weak self] schema, frames in
      guard let compartment = Compartment.all.first(where: { $0.schemaName == schema }) else {
        return
      }
      self?.marks[compartment] = Result {
        try LogMark.read(log: directory.log(compartment), frames: frames)
      }
    }
  }

  /// Call between transactions. Learns each mark that is not known, and checkpoints long logs.
  /// A failure costs nothing but a retry, until a commit needs that mark.
  func tend(_ connection: VaultConnection) {
    for compartment in connection.attached {
      let known = try? marks[compartment]?.get()
      guard known?.frames ?? .max >= checkpointFrames else { continue }
      let mark = Result {
        let frames = try connection.sqlite.checkpoint(compartment.schemaName, truncating: false)
        return try LogMark.read(log: directory.log(compartment), frames: frames)
      }
      if known == nil { marks[compartment] = mark }
    }
  }

  func marks(of compartments: [Compartment]) throws -> IntentRecord.Marks {
    try Dictionary(
      uniqueKeysWithValues: compartments.map { compartment in
        guard let mark = marks[compartment] else { throw CofferError.vaultClosed }
        return (compartment, try mark.get())
      })
  }
}
