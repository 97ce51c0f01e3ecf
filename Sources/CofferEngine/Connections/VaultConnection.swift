import CofferCore
import CofferSQL
import CofferSchema
import CofferStorage
import Synchronization

/// A connection with the open compartments attached, and the schema that spans them installed.
package final class VaultConnection {
  enum Role {
    /// A reader of the compartments that stay open, which a lock therefore need not disturb.
    case partialReader
    case fullReader
    /// A reader of pinned files, which needs no lease. It serves one transaction.
    case pinnedReader
    case writer
    /// A writer with foreign keys off, which installs the schema by itself as it changes it.
    case schemaEditor
    /// A writer that changes pages and no row, and so has no triggers and no foreign keys.
    case scrubber

    var writes: Bool { self == .writer || self == .schemaEditor || self == .scrubber }
  }

  /// Making them in bulk has SQLite read every file's schema again.
  private static let mostViewsOneByOne: Int = 30
  private static let count: Atomic<Int> = Atomic(0)

  let role: Role
  /// Older connections have lower numbers.
  let number: Int = VaultConnection.count.add(1, ordering: .relaxed).newValue
  /// Whether it has the compartments that only a hold keeps open.
  let isUnderHold: Bool
  package let layout: Layout
  package let settings: EngineSettings
  package let sqlite: Connection
  package let authorizer: Authorizer
  let guards: ValueGuards
  let triggers: TableTriggers
  private let budget: PageBudget
  package let statements: StatementCache = StatementCache()
  package private(set) var attached: [Compartment] = []
  /// Why a compartment whose key is open could not be attached.
  package private(set) var faults: [Compartment: CofferError] = [:]

  /// False once the connection differs from a new one, or cannot be trusted.
  @exclusivity(unchecked) package var isReusable: Bool = true
  /// The last statement of the transaction that used a table which a lock would close.
  @exclusivity(unchecked) private var lastProtectedStatement: StatementFacts?
  @exclusivity(unchecked) var tally: AccessTally = AccessTally()
  /// Set while it has a read's snapshot that the next read could have too: the store's epoch then.
  @exclusivity(unchecked) var snapshotEpoch: Int?
  /// Its transaction's view of the rows that are still queued after an unlock.
  @exclusivity(unchecked) var mergeWatch: MergeBarrier.Watch?
  /// Its transaction's; nil unless statements are traced.
  @exclusivity(unchecked) var tracer: Tracer?
  /// The highest data that each temporary table has been given.
  var temporaryContents: [Name: Flow.Source] = [:]
  var isDeclassifying: Bool = false
  /// Set while a migration runs whose own tool takes a word in double quotes for a string. It is told of each such statement.
  package var didTakeQuotedString: (() -> Void)?
  /// Whether the transaction has queued rows for a closed table.
  package var hasQueuedRows: Bool = false
  @exclusivity(unchecked) var changedRowCount: Int = 0
  /// The same, but not forgotten with its transaction, as SQL's `changes()` is not.
  @exclusivity(unchecked) var lastChangeCount: Int = 0
  @exclusivity(unchecked) var lastInsertedRowID: Int64 = 0
  /// The foreign keys between compartments that have keys queued for the commit.
  var deferredForeignKeys: Set<Int> = []
  /// What the transaction has deleted, and must leave no trace of.
  var dueScrub: (tables: [TableInFile], logs: [Compartment]) = ([], [])
  /// The stored features' tables that the transaction has used, for observers.
  var featureTables: (read: Set<Name>, written: Set<Name>) = ([], [])
  /// The columns of the tables that records have been written to.
  var tableShapes: [Name: TableShape] = [:]
  /// Coffer's own queries that are read a row at a time. The connection is not used again after one.
  var keptStatements: [Statement] = []
  /// The distinct statements that the transaction has run.
  @exclusivity(unchecked) private(set) var statementsRun: [StatementFacts] = []
  private(set) var sharesSync: Bool = false
  @exclusivity(unchecked) private var transactionCount: Int = 0
  @exclusivity(unchecked) private var checkedPageReads: Int32 = 0
  private var probes: [UInt8: Statement] = [:]
  @exclusivity(unchecked) private var caches: [(compartment: Compartment, cache: PageCache)] = []

  package var schema: Schema { authorizer.schema }
  var protectedTable: Name? { lastProtectedStatement?.protectedTable }
  var mayKeepSnapshot: Bool { snapshotEpoch != nil && isReusable && sqlite.isInTransaction }

  /// `adding` are files that the catalog does not list yet. `pinning` says how a pinned reader has each file.
  init(
    _ layout: Layout, role: Role, isUnderHold: Bool = false, settings: EngineSettings,
    budget: PageBudget, adding: Set<Compartment> = [],
    pinning: (Compartment) throws -> Connection.Sharing = { _ in .pinned }
  ) throws {
    func sharing(_ file: Compartment) throws -> Connection.Sharing {
      role == .pinnedReader ? try pinning(file) : role.writes ? .live : .published
    }
    self.role = role
    self.isUnderHold = isUnderHold
    self.budget = budget

    guards = ValueGuards(classifier: settings.classifier)
    self.layout = layout
    self.settings = settings
    authorizer = Authorizer(
      schema: try layout.schema.get(), privateTables: settings.features.privateTables,
      changesSchema: role == .schemaEditor)

    let mainCache = PageCache(budget, isForReading: !role.writes)
    sqlite =
      try layout.mainFault == nil
      ? layout.withFile(.main) { file in try mainCache.serving { try file.open(sharing(.main)) } }
      : MainFileFallback.open(authorizer.schema, in: layout.directory, features: settings.features)
    triggers = TableTriggers(on: sqlite, authorizer: authorizer, guards: guards)
    sqlite.caches = [mainCache]
    caches = [(.main, mainCache)]
    triggers.didFail = { [unowned self] in
      isReusable = false
      rollBack()
    }
    try sqlite.set(.fts3Tokenizer, false)
    try sqlite.set(.defensive, true)
    // The authorizer is not asked about a function in a column's default.
    try sqlite.addFunction("sqlcipher_export", arity: -1) { _ in
      throw Authorizer.refusal("SQL cannot call sqlcipher_export.")
    }
    try sqlite.add(settings.extensions)
    try ForeignKeyList.add(to: sqlite, extensions: settings.extensions) { [authorizer] in
      authorizer.schema
    }
    try addSystemTables()
    try addRTreeCheck()
    if role.writes { try guards.addFunction(to: sqlite) }
    try RowTime.addFunction(to: sqlite, now: settings.now)
    // Coffer's own statements move SQLite's count, though never between those of one trigger.
    try sqlite.addFunction("changes", arity: 0) { [unowned self] _ in
      (authorizer.isChangesTheStatementsOwn ? lastChangeCount : sqlite.changedRowCount).sqlValue
    }
    try sqlite.run("PRAGMA temp_store = MEMORY")
    faults[.main] = layout.mainFault
    if layout.mainFault == nil {
      try layout.withFile(.main) { try $0.verify(against: schema.catalog, on: sqlite) }
      try admit(.main)
    }

    // In order, so that those which close come last and detaching them renumbers no other.
    for compartment in adding.union(try layout.openCompartments(held: isUnderHold)).sorted()
    where compartment != .main
      && (role != .partialReader || !compartment.closesOnLock(held: isUnderHold))
    {
      let cache = PageCache(budget, isForReading: !role.writes)
      sqlite.caches.append(cache)
      caches.append((compartment, cache))
      try cache.serving {
        try layout.withFile(compartment, held: isUnderHold) { try attach($0, sharing(compartment)) }
      }
    }
    try sqlite.run("PRAGMA foreign_keys = \(role == .writer)")
    if role == .scrubber {
      try stopEnforcing()
    } else if role != .schemaEditor {
      try installCrossFileObjects()
    }
    if role.writes {
      try sqlite.run("PRAGMA temp.secure_delete = ON")
      sqlite.clearRemnantsAtEachCommit()
    }

    try sqlite.run("PRAGMA query_only = \(!role.writes)")
    sqlite.setAuthorizer(authorizer.judge)
    sqlite.setInterruptCheck(authorizer.shouldInterrupt)
    authorizer.attached = attached
    checkedPageReads = sqlite.pageReads
    isReusable = faults.values.allSatisfy { $0.code != .io && $0.code != .busy }
  }

  /// Adds a file that has no table of the user's yet.
  func attachInTransaction(_ compartment: Compartment) throws {
    isReusable = false
    // SQLite takes no setting for the file's syncs now, so the committer makes them.
    sharesSync = true
    let cache = PageCache(budget, isForReading: false)
    sqlite.caches.append(cache)
    caches.append((compartment, cache))
    try cache.serving { try layout.withFile(compartment) { try attach($0, .live) } }
    try requireAttached(compartment)
    authorizer.attached = attached
  }

  private func attach(_ file: CompartmentFile, _ sharing: Connection.Sharing) throws {
    do {
      try file.attach(to: sqlite, sharing)
      try file.verify(against: schema.catalog, on: sqlite)
      try admit(file.compartment)
    } catch let error as CofferError where error != CofferError.catalogIsOld {
      // A file that stayed attached would answer queries, although it failed its checks.
      let name = file.compartment.schemaName
      if sqlite.hasFile(named: name) { try sqlite.run("DETACH \(name)") }
      faults[file.compartment] = error
    }
  }

  private func admit(_ compartment: Compartment) throws {
    guard role != .pinnedReader else { return attached.append(compartment) }
    let name = compartment.schemaName
    // Leaving WAL mode would void the intent record, and the `sqlcipher` shell can do it.
    if try sqlite.value(String.self, "PRAGMA \(name).journal_mode") != "wal",
      try sqlite.value(String.self, "PRAGMA \(name).journal_mode = WAL") != "wal"
    {
      throw CofferError.damaged(compartment, "cannot have a write-ahead log")
    }
    if !sqlite.isInTransaction { try sqlite.run("PRAGMA \(name).synchronous = FULL") }

    try sqlite.run("PRAGMA \(name).journal_size_limit = \(16 << 20)")
    attached.append(compartment)
  }

  private func installCrossFileObjects() throws {
    let objects = CrossFileObjects(schema: schema, attached: attached)
    let views = objects.views
    if views.count > Self.mostViewsOneByOne {
      try sqlite.defineInBulk(views)
    } else {
      for view in views { try sqlite.run(view) }
    }
    guard role == .writer else { return }
    for trigger in objects.triggers.map(KeysBeforeTriggers(objects: objects).adapt) {
      try sqlite.run(trigger)
    }
    triggers.start(for: objects, enforcingKeys: true)
    try triggers.installAllIfFew()
  }

  /// Whether its commits leave the sync to the caller. SQLite takes this only between transactions.
  func setSharesSync(_ isShared: Bool) throws {
    guard isShared != sharesSync else { return }
    for compartment in attached {
      try sqlite.run(
        "PRAGMA \(compartment.schemaName).synchronous = \(isShared ? "NORMAL" : "FULL")")
    }
    sharesSync = isShared
  }

  /// Begins a transaction. A reader's snapshot of every file is taken now.
  func begin() throws {
    startAfresh()
    try triggers.restore()
    try sqlite.cached("BEGIN").run()
    guard !role.writes else { return }
    for compartment in attached { try probe(compartment) }
  }

  /// Forgets the last transaction.
  func startAfresh() {
    transactionCount += 1
    statementsRun.removeAll(keepingCapacity: true)
    lastProtectedStatement = nil
    if !featureTables.read.isEmpty { featureTables.read = [] }
    guard role.writes else { return }
    featureTables.written = []
    dueScrub = ([], [])
    deferredForeignKeys = []
    changedRowCount = 0
    lastInsertedRowID = 0
    isDeclassifying = false
    hasQueuedRows = false
  }

  func noteRun(of facts: StatementFacts) {
    if facts.protectedTable != nil { lastProtectedStatement = facts }
    guard facts.lastRun != transactionCount else { return }
    if facts.changesSession { snapshotEpoch = nil }
    facts.lastRun = transactionCount
    // A script of literals has a new statement for each row, and they all use the same tables.
    guard let last = statementsRun.last, last.readTables == facts.readTables,
      last.writtenTables == facts.writtenTables
    else {
      return statementsRun.append(facts)
    }
  }

  func rollBack() {
    snapshotEpoch = nil
    guard sqlite.isInTransaction else { return }
    if (try? sqlite.cached("ROLLBACK").run()) == nil { isReusable = false }
  }

  func cache(of compartment: Compartment) -> PageCache? {
    caches.first { $0.compartment == compartment }?.cache
  }

  /// About how many pages its commit would write.
  var changedPageCount: Int { caches.reduce(0) { $0 + $1.cache.pinnedCount } }

  package func compartments(_ isWanted: (Connection.TransactionState) -> Bool) -> [Compartment] {
    attached.filter { isWanted(sqlite.transactionState(of: $0.schemaName)) }
  }

  /// Throws if a page read since the last call failed its check.
  package func checkPages(force: Bool = false) throws {
    guard force || sqlite.pageReads != checkedPageReads else { return }
    let knowsWhichMissed = !force && caches.contains { $0.cache.hasMissed }
    for (compartment, cache) in caches where cache.hasMissed || !knowsWhichMissed {
      if attached.contains(compartment),
        sqlite.transactionState(of: compartment.schemaName) != .none
      {
        try probe(compartment)
      }
      cache.hasMissed = false
    }
    checkedPageReads = sqlite.pageReads
  }

  private func probe(_ compartment: Compartment) throws {
    do {
      let probe =
        try probes[compartment.code]
        ?? sqlite.prepare(CompartmentFile.probe(compartment.schemaName))
      probes[compartment.code] = probe
      try probe.run()
    } catch let error as CofferError where error != .wouldWait {
      isReusable = false
      guard error.code == .sql || error.code == .damaged else { throw error }
      throw CofferError.damaged(compartment, "has a page that is damaged or was tampered with")
    }
  }

  /// Drops files that the running transaction has not touched, and their keys.
  func detach(_ closing: Set<Compartment>) throws {
    isReusable = false
    statements.removeIdle()
    for compartment in attached.reversed() where closing.contains(compartment) {
      try sqlite.run("DETACH \(compartment.schemaName)")
      attached.removeAll { $0 == compartment }
      authorizer.attached = attached
    }
  }

  func close() {
    isReusable = false
    wipingStack(sqlite.close)
  }
}
