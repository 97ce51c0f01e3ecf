import CSodium
import CofferCore

/// Hands out zeroed blocks of libsodium's guarded memory.
///
/// Each of libsodium's allocations takes several of the kernel's mappings, of which a process has
/// about 65,000, and a page of its small allowance of locked memory. So keys share slabs.
enum SecretHeap {
  private static let slotSize: Int = 128
  private static let slotsPerSlab: Int = 127
  /// Memory that nobody uses while it is in the list.
  private struct Slot: @unchecked Sendable { let start: UnsafeMutableRawPointer }

  /// Slabs are kept for the life of the process.
  private static let freeSlots: Monitor<[Slot]> = Monitor([], rank: .secretHeap)

  static func allocate(_ size: Int) -> UnsafeMutableRawPointer {
    guard size <= slotSize else { return guarded(size) }
    return freeSlots.update { slots in
      if slots.isEmpty {
        let slab = guarded(slotSize * slotsPerSlab)
        slots += (0..<slotsPerSlab).map { Slot(start: slab + $0 * slotSize) }
      }
      return slots.removeLast().start
    }
  }

  static func free(_ block: UnsafeMutableRawPointer, size: Int) {
    guard size <= slotSize else { return sodium_free(block) }
    sodium_memzero(block, slotSize)
    freeSlots.update { $0.append(Slot(start: block)) }
  }

  private static func guarded(_ size: Int) -> UnsafeMutableRawPointer {
    Sodium.start()
    // Whole words, since libsodium puts the block's end, not its start, on a page boundary.
    let size = (size + 7) / 8 * 8
    guard let block = sodium_malloc(size) else { preconditionFailure("Out of memory") }
    sodium_memzero(block, size)
    return block
  }
}
