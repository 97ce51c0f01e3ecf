/// The paths in a vault, and the rules for making one.
struct VaultDirectory: Sendable {
  /// Present from the start of `create` until the keybag is safe. Without a keybag, it proves
  /// that the files beside it never held data.
  static let markerName: String = "creating"
  /// Present from the start of a wipe until the last of the vault's files is gone.
  private static let wipeMarkerName: String = "wiping"
  private static let leaseName: String = "lease"
  private static let pinName: String = "pin"
  private static let intentName: String = "intent"

  static let auditName: String = "audit.db"

  /// Absolute, so that a later change of working directory does not matter.
  let path: String

  init(_ path: String) throws {
    guard !path.isEmpty else { throw CofferError(.misuse, "The vault's path is empty.") }
    self.path = try FileSystem.resolve(path)
  }

  var lease: String { "\(path)/\(Self.leaseName)" }
  var intent: String { "\(path)/\(Self.intentName)" }
  var audit: String { "\(path)/\(Self.auditName)" }
  var wipeMarker: String { "\(path)/\(Self.wipeMarkerName)" }
  var pin: String { "\(path)/\(Self.pinName)" }
  var keybag: KeybagFiles { KeybagFiles(directory: path) }
  private var marker: String { "\(path)/\(Self.markerName)" }

  func database(_ compartment: Compartment) -> String { "\(path)/\(compartment.fileName)" }
  func log(_ compartment: Compartment) -> String { database(compartment) + "-wal" }

  func contains(_ other: String) throws -> Bool {
    try (FileSystem.resolve(other) + "/").hasPrefix(path + "/")
  }

  /// For a file that is imported or exported.
  func requireOutside(_ other: String) throws {
    guard other != "-", try contains(other) else { return }
    throw CofferError(
      .invalidInput, "\(other) is inside the vault.", hint: "Name a place outside it.")
  }

  /// Throws unless this looks like a vault, so that nothing is written where none is.
  func requireVault() throws {
    switch try FileSystem.kind(of: path) {
    case .directory:
      try requireNotWiped()
      if try keybag.exist() { return }
      let hasData = try Compartment.all.contains { try FileSystem.kind(of: database($0)) != nil }
      if try hasData && FileSystem.kind(of: marker) == nil { return }
    case .file, .other:
      throw CofferError(
        .invalidInput, "\(path) is a file, and a vault is a directory.",
        hint: "To bring a database into a vault, use `coffer init`, then `coffer import`.")
    case nil:
      break
    }
    throw CofferError(
      .notFound, "There is no vault at \(path).", hint: "Check the path, or run `coffer init`.")
  }

  func requireNotWiped() throws {
    guard try FileSystem.kind(of: wipeMarker) != nil else { return }
    throw CofferError(
      .locked, "The vault at \(path) is being wiped, or its wipe was interrupted.",
      hint: "Run `coffer wipe` to finish that.")
  }

  /// A path for an encrypted file that is unlinked as soon as it is open.
  func newScratchPath() -> String { "\(path)/\(Self.scratchPrefix)\(Sodium.randomBytes(8).hex)" }

  /// A backup that was killed leaves its copy of a file. Call with the lease.
  func removeScratchFiles() throws {
    guard !Pin.isTaken(in: self) else { return }
    for name in try FileSystem.list(path) where name.hasPrefix(Self.scratchPrefix) {
      try FileSystem.remove("\(path)/\(name)")
    }
  }

  /// A process that was killed may have left commits that are not on disk, and others must not build on those.
  func tidyAfterOthers() throws {
    try removeScratchFiles()
    for compartment in Compartment.all {
      if let log = try File(ifPresent: log(compartment)), try log.size() > 0 { try log.syncData() }
    }
  }

  private static let scratchPrefix: String = "scratch-"

  /// Whether Coffer would have made a file of this name.
  static func isOwn(_ name: String) -> Bool {
    let stems =
      [intentName, auditName, "throttle"] + KeybagFiles.names + Compartment.all.map(\.fileName)
    let endings = ["-wal", "-shm", "-journal", ".new", ".damaged-", ".next-"]
    return [markerName, wipeMarkerName, leaseName, pinName].contains(name) || isSocket(name)
      || name.hasPrefix(scratchPrefix)
      || stems.contains { stem in name == stem || endings.contains { name.hasPrefix(stem + $0) } }
  }

  func requireRoom() throws {
    if try FileSystem.kind(of: path) != nil { _ = try leftovers() }
  }

  /// Makes the directory if need be, takes its lease, and clears what an interrupted attempt left.
  func beginCreation(leaseWait: Duration) throws -> LeaseFile {
    try requireRoom()
    try FileSystem.makeDirectory(path)
    let lease = try LeaseFile(self)
    try lease.take(by: Deadline(after: leaseWait))
    for name in try leftovers() { try FileSystem.remove("\(path)/\(name)") }
    try FileSystem.restrictToOwner(directory: path)
    try File(marker, .updateOrCreate).sync()
    try FileSystem.syncDirectory(path)
    return lease
  }

  /// Call once the keybag is known to be good, and before any data is written.
  func endCreation() throws {
    guard try FileSystem.kind(of: marker) != nil else { return }
    try FileSystem.remove(marker)
    try FileSystem.syncDirectory(path)
  }

  private func leftovers() throws -> [String] {
    let occupied = { (what: String) in
      CofferError(.alreadyExists, "\(path) \(what).", hint: "Choose a new or empty directory.")
    }
    guard try FileSystem.kind(of: path) == .directory else { throw occupied("is a file") }
    try requireNotWiped()
    guard try !keybag.exist() else { throw occupied("is already a vault") }
    let names = try FileSystem.list(path).filter { $0 != Self.leaseName && $0 != "lost+found" }
    guard names.isEmpty || names.contains(Self.markerName) else { throw occupied("is not empty") }
    let others = names.filter { $0 != Self.markerName }
    guard others.allSatisfy(Self.isOwn) else { throw occupied("is not empty") }

    return others
  }
}
