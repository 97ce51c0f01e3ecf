import CofferTesting
import Foundation

/// A real child process, with no controlling terminal and only the environment that it is given.
///
/// One test has it, and changes it only from its own task.
public final class Subprocess: @unchecked Sendable {
  public struct Outcome: Sendable {
    /// 128 plus the signal, if one ended it.
    public let status: Int32
    public let output: String
    public let errors: String

    public var lines: [String] { output.split(separator: "\n").map(String.init) }
  }

  private static let workers = WorkerPool()
  private static let builtProducts = FileSystem.parent(
    of: try! FileSystem.resolve("/proc/self/exe"))

  public let pid: pid_t
  private let input: Int32
  private let output: Int32
  private let errors: Int32
  private var hasEnded = false

  /// The path of an executable of this package.
  public static func product(_ name: String) -> String { "\(builtProducts)/\(name)" }

  public init(_ arguments: [String], environment: [String: String] = [:]) throws {
    signal(SIGPIPE, SIG_IGN)
    let pipes = (0..<3).map { _ in
      var ends: [Int32] = [0, 0]
      precondition(pipe(&ends) == 0)
      return ends
    }
    (input, output, errors) = (pipes[0][1], pipes[1][0], pipes[2][0])
    let theirs = [pipes[0][0], pipes[1][1], pipes[2][1]]
    defer { for end in theirs { close(end) } }

    var actions = posix_spawn_file_actions_t()
    posix_spawn_file_actions_init(&actions)
    defer { posix_spawn_file_actions_destroy(&actions) }
    for (target, end) in zip(Int32(0)..., theirs) {
      posix_spawn_file_actions_adddup2(&actions, end, target)
    }
    closeFrom(&actions, 3)
    var attributes = posix_spawnattr_t()
    posix_spawnattr_init(&attributes)
    defer { posix_spawnattr_destroy(&attributes) }
    var signals = sigset_t()
    posix_spawnattr_setsigmask(&attributes, &signals)
    sigfillset(&signals)
    posix_spawnattr_setsigdefault(&attributes, &signals)
    let newSession: Int32 = 0x80
    posix_spawnattr_setflags(
      &attributes, Int16(newSession | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF))

    var variables = environment.merging(["PATH": environmentValue("PATH") ?? ""]) { own, _ in own }
    variables["ASAN_OPTIONS"] = environmentValue("ASAN_OPTIONS")
    let (argv, envp) = (arguments.map { strdup($0) }, variables.map { strdup("\($0)=\($1)") })
    defer { for word in argv + envp { free(word) } }
    var pid = pid_t()
    let status = posix_spawnp(&pid, arguments[0], &actions, &attributes, argv + [nil], envp + [nil])
    guard status == 0 else { throw CofferError(.io, "Cannot run \(arguments[0]).") }
    self.pid = pid
  }

  deinit {
    if !hasEnded {
      kill(pid, SIGKILL)
      waitpid(pid, nil, 0)
      close(input)
    }
    close(output)
    close(errors)
  }

  public static func run(
    _ arguments: [String], environment: [String: String] = [:], input: [UInt8] = []
  )
    async throws -> Outcome
  {
    await (try Subprocess(arguments, environment: environment)).finish(input: input)
  }

  public func send(_ line: String) { _ = write(input, line + "\n", line.utf8.count + 1) }

  /// The next line of standard output; empty at its end.
  public func readLine() async -> String {
    await Self.workers.perform { [output] in
      var (bytes, byte) = ([UInt8](), UInt8(0))
      while read(output, &byte, 1) == 1, byte != 10 { bytes.append(byte) }
      return String(decoding: bytes, as: UTF8.self)
    }
  }

  /// Sends the last of the input, and waits for the end.
  public func finish(input bytes: [UInt8] = []) async -> Outcome {
    hasEnded = true
    Self.workers.submit { [input] in
      _ = write(input, bytes, bytes.count)
      close(input)
    }
    let output = Task { [output] in await Self.readAll(output) }
    let errors = Task { [errors] in await Self.readAll(errors) }
    let status = await Self.workers.perform { [pid] in
      var status: Int32 = 0
      while waitpid(pid, &status, 0) < 0 && errno == EINTR {}
      return status & 0x7F == 0 ? status >> 8 & 0xFF : 128 + status & 0x7F
    }
    return await Outcome(status: status, output: output.value, errors: errors.value)
  }

  private static func readAll(_ descriptor: Int32) async -> String {
    await workers.perform {
      var (bytes, chunk) = ([UInt8](), [UInt8](repeating: 0, count: 16_384))
      while case let count = read(descriptor, &chunk, chunk.count), count > 0 {
        bytes += chunk[..<count]
      }
      return String(decoding: bytes, as: UTF8.self)
    }
  }

  /// The names of those `needles` that stand anywhere in the process's writable memory.
  public func scanMemory(for needles: [String: [UInt8]]) throws -> Set<String> {
    let maps = try File("/proc/\(pid)/maps", .read).readToEnd(limit: .max - 1) ?? []
    let memory = try File("/proc/\(pid)/mem", .read)
    var found: Set<String> = []
    for line in String(decoding: maps, as: UTF8.self).split(separator: "\n") {
      let fields = line.split(separator: " ")
      let bounds = fields[0].split(separator: "-").compactMap { Int($0, radix: 16) }
      guard fields[1].hasPrefix("rw"), bounds.count == 2 else { continue }
      let bytes = (try? memory.read(bounds[1] - bounds[0], at: bounds[0])) ?? []
      found.formUnion(needles.filter { bytes.holds($0.value) }.keys)
    }
    return found
  }
}

/// Swift's Glibc module leaves out the GNU extensions.
private func closeFrom(_ actions: UnsafeMutableRawPointer, _ lowest: Int32) {
  typealias Call = @convention(c) (UnsafeMutableRawPointer, Int32) -> Int32
  let symbol = dlsym(nil, "posix_spawn_file_actions_addclosefrom_np")
  precondition(unsafeBitCast(symbol, to: Call.self)(actions, lowest) == 0)
}
