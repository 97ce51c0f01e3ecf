import CofferCore
import CofferStorage

/// Keeps the files as they are for one read, whichever process has the lease.
struct ReadPin {
  private let pin: Pin
  /// When each file was last written, if a process of release 1.0 may overlook the pin.
  private var times: [(file: DirectoryEntry, written: Duration?)] = []

  /// Needs a claim on the lease. Nil if no pin can be had, as on a full disk.
  init?(_ store: Store) {
    guard let pin = try? Pin(sharing: store.directory) else { return nil }
    self.pin = pin
    store.committer.checkpointer.waitUntilIdle()
    guard !pin.isSeenByAll else { return }
    times = ((try? store.layout.openCompartments()) ?? []).map(store.directory.database).map {
      ($0, try? $0.modificationTime())
    }
  }

  /// Throws if the read may have mixed two moments.
  func requireUnbroken() throws {
    guard times.contains(where: { (try? $0.file.modificationTime()) != $0.written }) else { return }
    throw CofferError(
      .busy, "A process of an older release changed the vault's files during this read.",
      hint: "Discard what it gave, and run it again.")
  }

  func release() { pin.release() }
}
