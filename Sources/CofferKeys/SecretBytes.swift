import CSodium
import CofferCore

/// Bytes of a fixed length in guarded memory: locked against swap where the limits allow, left
/// out of core dumps, fenced from the heap by guard pages, and wiped on release.
package final class SecretBytes: @unchecked Sendable, Equatable, CustomStringConvertible,
  CustomReflectable
{
  private let storage: UnsafeMutableRawPointer
  private let size: Int
  package let count: Int

  /// `fill` gets `capacity` zero bytes, and returns how many of them count.
  package init(capacity: Int, fill: (UnsafeMutableRawBufferPointer) throws -> Int) rethrows {
    size = capacity + 1
    let storage = SecretHeap.allocate(size)

    do {
      count = try fill(UnsafeMutableRawBufferPointer(start: storage, count: capacity))
    } catch {
      SecretHeap.free(storage, size: capacity + 1)
      throw error
    }
    self.storage = storage
  }

  package convenience init(randomCount count: Int) {
    self.init(capacity: count) { buffer in
      if let start = buffer.baseAddress { randombytes_buf(start, count) }
      return count
    }
  }

  package convenience init(copying bytes: some Collection<UInt8>) {
    self.init(capacity: bytes.count) { buffer in
      for (index, byte) in bytes.enumerated() { buffer[index] = byte }
      return buffer.count
    }
  }

  /// The whole of `file`, or nil if it is longer than `limit`.
  package static func read(_ file: File, limit: Int) throws -> SecretBytes? {
    let bytes = try SecretBytes(capacity: limit + 1) { try file.read(into: $0) }
    return bytes.count <= limit ? bytes : nil
  }

  deinit { SecretHeap.free(storage, size: size) }

  /// The bytes are followed by a zero byte.
  package func withBytes<T>(_ body: (UnsafeRawBufferPointer) throws -> T) rethrows -> T {
    try withExtendedLifetime(self) {
      try body(UnsafeRawBufferPointer(start: storage, count: count))
    }
  }

  /// Zeroes the bytes now, whoever still refers to them. Nothing may be using them.
  package func wipe() { sodium_memzero(storage, count) }

  static let fingerprintLength: Int = 16

  /// Tells one random key from another, and nothing about either.
  package var fingerprint: [UInt8] {
    let tag = wipingStack {
      Sodium.authenticator(of: Array("coffer key fingerprint".utf8), key: self)
    }
    return Array(tag.prefix(Self.fingerprintLength))
  }

  /// The bytes in hexadecimal, between `prefix` and `suffix`.
  package func hex(prefix: String = "", suffix: String = "") -> SecretBytes {
    let start = prefix.utf8.count
    let end = start + count * 2
    return SecretBytes(capacity: end + suffix.utf8.count + 1) { buffer in
      buffer.copyBytes(from: prefix.utf8)
      if let text = buffer.baseAddress?.assumingMemoryBound(to: CChar.self) {
        withPointer { _ = sodium_bin2hex(text + start, count * 2 + 1, $0, count) }
      }
      UnsafeMutableRawBufferPointer(rebasing: buffer[end...]).copyBytes(from: suffix.utf8)
      return buffer.count - 1
    }
  }

  func withPointer<T>(_ body: (UnsafePointer<UInt8>) throws -> T) rethrows -> T {
    try withExtendedLifetime(self) { try body(storage.assumingMemoryBound(to: UInt8.self)) }
  }

  /// For libsodium's functions, which write exactly `count` bytes and return zero on success.
  static func produce(count: Int, _ call: (UnsafeMutablePointer<UInt8>) -> Int32) -> SecretBytes? {
    let bytes = SecretBytes(capacity: count) { $0.count }
    return call(bytes.storage.assumingMemoryBound(to: UInt8.self)) == 0 ? bytes : nil
  }

  /// Takes the same time wherever the bytes differ.
  package static func == (lhs: SecretBytes, rhs: SecretBytes) -> Bool {
    lhs.count == rhs.count && sodium_memcmp(lhs.storage, rhs.storage, lhs.count) == 0
  }

  package var description: String { "<secret>" }
  package var customMirror: Mirror { Mirror(self, children: []) }
}
