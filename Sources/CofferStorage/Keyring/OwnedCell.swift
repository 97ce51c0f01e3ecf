import CofferCore
import CofferKeys

/// A file that says that a cell of a TPM is this vault's to destroy.
///
/// It is written before the cell is defined, and removed after the cell is gone, so no crash loses track of one. No backup
/// has it: wiping a restored copy must not take the passphrase from the vault that it was made of.
package struct OwnedCell: Sendable {
  package static let prefix: String = VaultDirectory.cellPrefix

  private let entry: DirectoryEntry
  /// Locked by whoever is making or destroying the cell.
  private let file: File

  /// Needs the lease.
  package init(claiming cell: TPMCell, in directory: VaultDirectory) throws {
    entry = Self.entry(of: cell, in: directory)
    file = try entry.open(.create)
    _ = try file.tryLock()
    try file.write(cell.encoded)
    try file.sync()
    try directory.handle.sync()
  }

  private init(_ entry: DirectoryEntry) throws {
    self.entry = entry
    file = try entry.open(.read)
  }

  package static func owns(_ cell: TPMCell, in directory: VaultDirectory) -> Bool {
    (try? entry(of: cell, in: directory).exists()) == true
  }

  package static func all(in directory: VaultDirectory) throws -> [OwnedCell] {
    try directory.ownEntries().filter { $0.name.hasPrefix(prefix) }.map(OwnedCell.init)
  }

  /// Those that no keybag can need again. It needs the lease, and a `keybag` that has proved authentic.
  package static func unused(in directory: VaultDirectory, by keybag: Keybag) throws -> [OwnedCell]
  {

    let others = try all(in: directory).filter {
      try !keybag.cells.contains(where: $0.isOf) && $0.file.tryLock()
    }
    guard !others.isEmpty, directory.keybag.names(differingFrom: keybag).isEmpty else { return [] }
    // A power cut must not bring back the keybag from before.
    try directory.handle.sync()
    return others
  }

  package var path: String { entry.path }

  package func isOf(_ cell: TPMCell) -> Bool { entry.name == Self.name(of: cell) }

  /// Whether the file is known to be gone. Only a wipe removes one that is still claimed.
  package var isWiped: Bool { (try? entry.exists()) == false }

  /// Removes the file, and leaves the cell.
  package func forget() throws { try entry.remove() }

  /// Ends the claim that kept it from counting as unused.
  package func release() { file.unlock() }

  /// Returns whether the file named a cell. One that a crash cut short never had one.
  package func destroy(with tpm: TPMAccess) throws -> Bool {
    let bytes = try file.read(1_024, at: 0)
    let cell = try? TPMCell(decoding: bytes)
    if let cell { try tpm.driver.destroy(cell) }
    try entry.remove()
    return cell != nil
  }

  private static func entry(of cell: TPMCell, in directory: VaultDirectory) -> DirectoryEntry {
    directory.handle[name(of: cell)]
  }

  private static func name(of cell: TPMCell) -> String { prefix + cell.index.bigEndianBytes.hex }
}
