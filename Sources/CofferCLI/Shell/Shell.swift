import Coffer

/// The loop behind `coffer shell`.
final class Shell {
  private struct RolledBack: Error {}

  private let vault: Vault
  private let format: ResultFormat
  private let input: ShellInput = ShellInput()
  private let device: SimulatedLockSource = SimulatedLockSource()
  private var lastStatus: ExitStatus = .done

  init(vault: Vault, format: ResultFormat) {
    self.vault = vault
    self.format = format
  }

  func run() async throws -> ExitStatus {
    try vault.follow(device)
    if input.isInteractive {
      Console.note("End statements with a semicolon. .help lists commands.")
    }
    while let item = input.next(prompt: vault.lockState == .unlocked ? "coffer> " : "locked> ") {
      do {
        switch item {
        case .statement(let sql):
          try run(sql)
        case .command(let line):
          let (command, argument) = try ShellCommand.parse(line)
          if command == .quit { return lastStatus }
          try await perform(command, argument)
        case .unreadable(let error):
          throw error
        }
        lastStatus = .done
      } catch {
        try report(error)
      }
    }
    return lastStatus
  }

  private func run(_ sql: SQLText) throws {
    if TransactionControl(sql) == .begin { return try wipingStack(runTransaction) }
    guard !sql.is(0, "savepoint"), !(sql.is(0, "create") && sql.is(1, anyOf: "temp", "temporary"))
    else {
      throw CofferError(.sql, "That lasts only as long as its transaction.", hint: "BEGIN first.")
    }
    try wipingStack {
      try print(
        vault.query(sql.text, isOneOfMany: true, around: interruptibly)
          ?? vault.write { try results(of: sql, in: $0) })
    }
  }

  /// Reads on until the transaction ends. It commits only at a `COMMIT`.
  private func runTransaction() throws {
    do {
      try vault.write { db in
        while let item = db.idling({ input.next(prompt: " begun> ") }) {
          if case .statement(let sql) = item, let control = TransactionControl(sql),
            control != .begin
          {
            if control == .commit { return }
            throw RolledBack()
          }
          do { try run(item, in: db) } catch  where !(error is CancellationError) {
            try report(error)
          }
        }
        throw CofferError(
          .sql, "The input ended before COMMIT, so the transaction was rolled back.")
      }
    } catch is RolledBack {}
  }

  private func run(_ item: ShellInput.Item, in db: Writer) throws {
    switch item {
    case .statement(let sql) where TransactionControl(sql) == nil:
      try print(results(of: sql, in: db))
    case .statement, .command:
      throw UsageError(message: "A transaction is open.", hint: "COMMIT or ROLLBACK first.")
    case .unreadable(let error):
      throw error
    }
  }

  private func results(of sql: SQLText, in db: Writer) throws -> [StatementResult] {
    try interruptibly(db) { try db.run(script: sql.text) }
  }

  private func interruptibly(_ db: Reader, _ body: () throws -> [StatementResult]) throws
    -> [StatementResult]
  {
    try input.controlC?.interrupting(db, body) ?? body()
  }

  private func perform(_ command: ShellCommand, _ argument: String) async throws {
    switch command {
    case .lock:
      await device.lock()
      input.editor?.forgetHistory()
      try Console.print("locked")
    case .unlock:
      try await device.unlock()
      try Console.print("unlocked")
    case .tables:
      let rows = try await vault.status().files.flatMap { file in
        file.tables.map {
          [
            $0, "\(file.compartment.classification)", "\(file.compartment.protection)",
            state(of: file),
          ]
        }
      }
      try format.print(
        StatementResult(
          columnNames: ["table", "class", "protection", "state"],
          texts: rows.sorted { $0[0].folded < $1[0].folded }))
    case .schema:
      try await printSchema(of: argument)
    case .status:
      let status = try await vault.status()
      try Console.print(
        format == .json
          ? JSON([
            "state": JSON(describing: status.lockState), "compartments": status.compartmentsJSON,
          ]).text
          : "\(status.lockState)\n\(status.table.text)")
    case .help, .quit:
      try Console.print(ShellCommand.overview)
    }
  }

  private func printSchema(of table: String) async throws {
    let statements = try await vault.read { db in
      try db.fetchAll(
        String.self,
        """
        SELECT sql FROM sqlite_schema
        WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*'
          AND (\(table) = '' OR tbl_name = \(table) COLLATE NOCASE)
        """)
    }
    guard table.isEmpty || !statements.isEmpty else {
      throw CofferError(.notFound, "The vault has no table \(table).", hint: "See .tables.")
    }
    guard format != .json else {
      return try format.print(StatementResult(columnNames: ["sql"], texts: statements.map { [$0] }))
    }
    for line in statements.flatMap({ ($0 + ";").split(whereSeparator: \.isNewline) }) {
      try Console.print(
        line.split(separator: "\t", omittingEmptySubsequences: false)
          .map { String($0).escapingControls }.joined(separator: "\t"))
    }
  }

  private func print(_ results: [StatementResult]) throws {
    for result in results where !result.columnNames.isEmpty { try format.print(result) }
  }

  /// Only a closed pipe ends the shell. That is a failure, since the rest of its input is not run.
  private func report(_ error: any Error) throws {
    if error is Console.ClosedPipe || error is ExitStatus { throw ExitStatus.failed }
    if error is CancellationError {
      input.discardWaiting()
      lastStatus = Main.report(CofferError(.sql, "Interrupted. The transaction was rolled back."))
    } else {
      lastStatus = Main.report(error, toUnlock: "Type .unlock")
    }
  }
}
