import CCofferShims
import Glibc
import Synchronization

/// An open file descriptor.
package final class File: Sendable {
  package enum Mode {
    case read
    case write
    case update
    case updateOrCreate
    /// Fails if the file exists.
    case create
    /// Likewise, for a file that holds no secret: its mode is left to the umask.
    case createForAll

    var flags: Int32 {
      switch self {
      case .read: O_RDONLY
      case .write: O_WRONLY
      case .update: O_RDWR
      case .updateOrCreate: O_RDWR | O_CREAT
      case .create, .createForAll: O_RDWR | O_CREAT | O_EXCL
      }
    }
  }

  package let path: String
  private let descriptor: Int32
  /// The bytes written since the last `coffer_write_out`.
  private let pendingBytes: Atomic<Int> = Atomic(0)

  package convenience init(_ path: String, _ mode: Mode) throws {
    guard let descriptor = try Self.open(path, mode) else {
      throw FileSystem.error("open", path, ENOENT)
    }
    self.init(path: path, descriptor: descriptor)
  }

  /// Nil if there is no such file. Every other failure throws.
  package convenience init?(ifPresent path: String, _ mode: Mode = .read) throws {
    guard let descriptor = try Self.open(path, mode) else { return nil }
    self.init(path: path, descriptor: descriptor)
  }

  package static func standardInput() throws -> File {
    try duplicate(STDIN_FILENO, as: "standard input")
  }

  package static func standardOutput() throws -> File {
    try duplicate(STDOUT_FILENO, as: "standard output")
  }

  private static func duplicate(_ original: Int32, as name: String) throws -> File {
    let descriptor = fcntl(original, F_DUPFD_CLOEXEC, 3)
    guard descriptor >= 0 else { throw FileSystem.error("use", name) }
    return File(path: name, descriptor: descriptor)
  }

  init(path: String, descriptor: Int32) {
    self.path = path
    self.descriptor = descriptor
  }

  deinit { close(descriptor) }

  private static func open(_ path: String, _ mode: Mode) throws -> Int32? {
    let descriptor = retrying {
      Glibc.open(path, mode.flags | O_CLOEXEC | O_NOCTTY, mode == .createForAll ? 0o666 : 0o600)
    }
    if descriptor >= 0 { return descriptor }
    if errno == ENOENT || errno == ENOTDIR { return nil }
    throw FileSystem.error("open", path)
  }

  /// A short path that leads to this file, in this process alone.
  var pathByDescriptor: String { "/proc/self/fd/\(descriptor)" }

  var identity: Directory.Identity? {
    var status = stat()
    return fstat(descriptor, &status) == 0 ? Directory.Identity(status) : nil
  }

  var isSocket: Bool {
    var status = stat()
    return fstat(descriptor, &status) == 0 && status.st_mode & S_IFMT == S_IFSOCK
  }

  /// Whether `path` still leads to this file, and not to nothing or to a successor.
  package var isAtItsPath: Bool {
    var named = stat()
    return stat(path, &named) == 0 && Directory.Identity(named) == identity
  }

  package func size() throws -> Int {
    var status = stat()
    guard fstat(descriptor, &status) == 0 else { throw FileSystem.error("examine", path) }
    return Int(status.st_size)
  }

  /// Reads on from the current position until `buffer` is full or the file ends. Works on pipes.
  package func read(into buffer: UnsafeMutableRawBufferPointer) throws -> Int {
    try transfer("read", buffer.count) { done in
      Glibc.read(descriptor, buffer.baseAddress?.advanced(by: done), buffer.count - done)
    }
  }

  /// Up to `count` bytes from `offset`.
  package func read(_ count: Int, at offset: Int) throws -> [UInt8] {
    try [UInt8](unsafeUninitializedCapacity: count) { buffer, filled in
      let start = buffer.baseAddress
      filled = try transfer("read", count) { done in
        pread(descriptor, start?.advanced(by: done), count - done, off_t(offset + done))
      }
    }
  }

  /// The rest of the file, or nil if that is longer than `limit`. Works on pipes.
  package func readToEnd(limit: Int) throws -> [UInt8]? {
    var bytes: [UInt8] = []
    var chunk = [UInt8](repeating: 0, count: 65_536)
    while bytes.count <= limit {
      let count = try chunk.withUnsafeMutableBytes { try read(into: $0) }
      bytes += chunk[..<count]
      if count < chunk.count { break }
    }
    return bytes.count <= limit ? bytes : nil
  }

  package func write(_ bytes: UnsafeRawBufferPointer, at offset: Int = 0) throws {
    let written = try transfer("write", bytes.count) { done in
      let start = bytes.baseAddress?.advanced(by: done)
      return pwrite(descriptor, start, bytes.count - done, off_t(offset + done))
    }
    guard written == bytes.count else { throw FileSystem.error("write", path, ENOSPC) }
    try didWrite(written)
  }

  package func write(_ bytes: [UInt8], at offset: Int = 0) throws {
    try bytes.withUnsafeBytes { try write($0, at: offset) }
  }

  /// Writes on from the current position. Works on pipes.
  package func append(_ bytes: UnsafeRawBufferPointer) throws {
    let written = try transfer("write", bytes.count) {
      Glibc.write(descriptor, bytes.baseAddress?.advanced(by: $0), bytes.count - $0)
    }
    guard written == bytes.count else { throw FileSystem.error("write", path, ENOSPC) }
    try didWrite(written)
  }

  /// Sends it on its way to the disk now and then, so that no sync has much to do and holds up other files' syncs.
  private func didWrite(_ count: Int) throws {
    guard pendingBytes.add(count, ordering: .relaxed).newValue >= coffer_write_out_interval else {
      return
    }
    pendingBytes.store(0, ordering: .relaxed)
    guard coffer_write_out(descriptor) else { throw FileSystem.error("write", path) }
  }

  /// The next `count` bytes, or fewer at the end. Works on pipes.
  package func readNext(_ count: Int) throws -> [UInt8] {
    try [UInt8](unsafeUninitializedCapacity: count) { buffer, filled in
      filled = try read(
        into: UnsafeMutableRawBufferPointer(start: buffer.baseAddress, count: count))
    }
  }

  package func truncate(to size: Int) throws {
    guard retrying({ ftruncate(descriptor, off_t(size)) }) == 0 else {
      throw FileSystem.error("truncate", path)
    }
  }

  package func sync() throws {
    guard retrying({ fsync(descriptor) }) == 0 else { throw FileSystem.error("sync", path) }
  }

  /// Syncs the contents and size, but not the times.
  package func syncData() throws {
    guard retrying({ fdatasync(descriptor) }) == 0 else { throw FileSystem.error("sync", path) }
  }

  /// Takes the file's advisory lock if it is free. The kernel frees it when the process dies.
  package func tryLock(shared: Bool = false) throws -> Bool {
    if retrying({ flock(descriptor, (shared ? LOCK_SH : LOCK_EX) | LOCK_NB) }) == 0 { return true }
    if errno == EWOULDBLOCK { return false }
    throw FileSystem.error("lock", path)
  }

  package func unlock() { _ = flock(descriptor, LOCK_UN) }

  /// Takes the lock on one byte if it is free. It is apart from the file's own, and is freed as that is.
  package func tryLock(byte: Int, shared: Bool) throws -> Bool {
    var range = Self.range(byte: byte, shared ? F_RDLCK : F_WRLCK)
    if fcntl(descriptor, coffer_set_description_lock, &range) == 0 { return true }
    if errno == EAGAIN || errno == EACCES { return false }
    throw FileSystem.error("lock", path)
  }

  package func unlock(byte: Int) {
    var range = Self.range(byte: byte, F_UNLCK)
    _ = fcntl(descriptor, coffer_set_description_lock, &range)
  }

  /// Whether another opening of the file has locked that byte. Asking takes no lock.
  package func isLocked(byte: Int) throws -> Bool {
    var range = Self.range(byte: byte, F_WRLCK)
    guard fcntl(descriptor, coffer_get_description_lock, &range) == 0 else {
      throw FileSystem.error("lock", path)
    }
    return range.l_type != F_UNLCK
  }

  private static func range(byte: Int, _ type: Int32) -> flock {
    flock(l_type: Int16(type), l_whence: Int16(SEEK_SET), l_start: off_t(byte), l_len: 1, l_pid: 0)
  }

  private func transfer(_ verb: String, _ total: Int, _ call: (_ done: Int) -> Int) throws -> Int {
    var done = 0
    while done < total {
      let count = retrying { call(done) }
      if count < 0 { throw FileSystem.error(verb, path) }
      if count == 0 { break }
      done += count
    }
    return done
  }
}

func retrying<T: BinaryInteger>(_ call: () -> T) -> T {
  while true {
    let result = call()
    if result >= 0 || errno != EINTR { return result }
  }
}
