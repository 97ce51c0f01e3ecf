import CCofferShims
import Glibc

/// A Unix socket in a directory, which carries whole messages of a bounded length.
package final class Socket: Sendable {
  /// Who is at the other end, by the kernel's word.
  package struct Peer: Sendable {
    package let process: Int32
    package let user: UInt32
  }

  package static let longestMessage: Int = 8_192

  private let descriptor: Int32

  private init(_ descriptor: Int32) throws {
    guard descriptor >= 0 else { throw FileSystem.error("open", "a socket") }
    self.descriptor = descriptor
  }

  private convenience init() throws {
    try self.init(socket(AF_UNIX, Int32(SOCK_SEQPACKET.rawValue | SOCK_CLOEXEC.rawValue), 0))
  }

  deinit { close(descriptor) }

  /// Only the directory's owner, and root, can connect to it.
  package static func listening(in directory: String, as name: String) throws -> Socket {
    let (socket, path) = (try Socket(), "\(directory)/\(name)")
    // The file takes this mode as it is made, so it is never open to others.
    guard fchmod(socket.descriptor, 0o600) == 0,
      try withAddress(of: name, in: directory, { bind(socket.descriptor, $0, $1) }) == 0,
      listen(socket.descriptor, SOMAXCONN) == 0
    else { throw FileSystem.error("listen on", path) }
    FileSystem.giveToOwnerOfDirectory(path)
    return socket
  }

  /// Nil if nobody listens there any more.
  package static func connected(to name: String, in directory: String, timeout: Duration) throws
    -> Socket?
  {
    let socket = try Socket()
    socket.setTimeout(timeout)
    let status = try withAddress(of: name, in: directory) { address, length in
      retrying { connect(socket.descriptor, address, length) }
    }
    if status == 0 { return socket }
    if errno == ECONNREFUSED || errno == ENOENT { return nil }
    throw FileSystem.error("connect to", "\(directory)/\(name)")
  }

  /// Waits for a connection. Nil once `shutDown` has been called.
  package func accept() throws -> Socket? {
    let accepted = retrying { coffer_accept(descriptor) }
    return accepted < 0 && errno == EINVAL ? nil : try Socket(accepted)
  }

  /// Whether the other end has closed.
  package var isAbandoned: Bool {
    var events = pollfd(fd: descriptor, events: 0, revents: 0)
    return poll(&events, 1, 0) == 1 && events.revents & Int16(POLLHUP) != 0
  }

  /// Wakes whoever waits on it.
  package func shutDown() { shutdown(descriptor, Int32(SHUT_RDWR)) }

  package func peer() throws -> Peer {
    var credentials: (process: Int32, user: UInt32, group: UInt32) = (0, 0, 0)
    var length = socklen_t(MemoryLayout.size(ofValue: credentials))
    guard getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &credentials, &length) == 0 else {
      throw FileSystem.error("identify", "the peer of a socket")
    }
    return Peer(process: credentials.process, user: credentials.user)
  }

  /// For each later send and receive.
  package func setTimeout(_ timeout: Duration) {
    let time = timespec(duration: max(timeout, .milliseconds(1)))
    var value = timeval(tv_sec: time.tv_sec, tv_usec: time.tv_nsec / 1_000)
    for option in [SO_RCVTIMEO, SO_SNDTIMEO] {
      setsockopt(descriptor, SOL_SOCKET, option, &value, socklen_t(MemoryLayout<timeval>.size))
    }
  }

  package func send(_ message: UnsafeRawBufferPointer) throws {
    let flags = Int32(MSG_NOSIGNAL)
    guard retrying({ Glibc.send(descriptor, message.baseAddress, message.count, flags) }) >= 0
    else { throw FileSystem.error("write to", "a socket") }
  }

  /// The length of the next message; zero if the peer has gone. One that does not fit is an error.
  package func receive(into buffer: UnsafeMutableRawBufferPointer) throws -> Int {
    let count = retrying { recv(descriptor, buffer.baseAddress, buffer.count, Int32(MSG_TRUNC)) }
    if count < 0, errno == ECONNRESET { return 0 }
    if count < 0, errno == EAGAIN { throw CofferError(.busy, "It does not answer.") }
    guard count >= 0 else { throw FileSystem.error("read from", "a socket") }
    guard count <= buffer.count else { throw CofferError(.tooLarge, "A message is too long.") }
    return count
  }

  /// An address has room for only 107 bytes, so a longer path goes by a descriptor of its directory.
  private static func withAddress(
    of name: String, in directory: String, _ call: (UnsafePointer<sockaddr>, socklen_t) -> Int32
  ) throws -> Int32 {
    var address = sockaddr_un()
    address.sun_family = sa_family_t(AF_UNIX)
    let room = MemoryLayout.size(ofValue: address.sun_path) - 1
    let opened = "\(directory)/\(name)".utf8.count > room ? try File(directory, .read) : nil
    let path = "\(opened?.pathByDescriptor ?? directory)/\(name)"
    withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8.prefix(room)) }
    return withExtendedLifetime(opened) {
      withUnsafePointer(to: &address) {
        $0.withMemoryRebound(to: sockaddr.self, capacity: 1) {
          call($0, socklen_t(MemoryLayout<sockaddr_un>.size))
        }
      }
    }
  }
}
