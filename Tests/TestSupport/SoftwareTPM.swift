@_exported import CofferTPM
import CofferTesting
import Foundation

/// An swtpm of a test's own, on a Unix socket. Nothing here touches the machine's TPM.
public final class SoftwareTPM: Sendable {
  public let directory: ScratchDirectory
  private let process = Monitor<Subprocess?>(nil)

  public var device: String { "swtpm:path=" + directory["tpm"] }
  /// With time for a busy machine.
  public var tpm: TPM { TPM(device: device, timeout: .seconds(600)) }

  /// The file that has all that it remembers.
  public var state: String { directory["tpm2-00.permall"] }

  /// A new chip, or a twin of the one whose `state` that is.
  public init(state other: String? = nil) async throws {
    directory = try ScratchDirectory()
    if let other {
      try copyItem(other, to: state)
    }
    try await powerOn()
  }

  public func powerOn() async throws {
    for name in ["tpm", "tpm.ctrl"] { try FileSystem.remove(directory[name]) }
    let started = try Subprocess([
      "swtpm", "socket", "--tpm2", "--tpmstate", "dir=" + directory.path, "--flags",
      "not-need-init,startup-clear",
      "--log", "file=/dev/null", "--server", "type=unixio,path=" + directory["tpm"], "--ctrl",
      "type=unixio,path=" + directory["tpm.ctrl"],
    ])
    process.update { $0 = started }
    try await eventually { try await tool("getrandom", "1").status == 0 }
  }

  /// With no warning, as a power cut.
  public func powerOff() { _ = process.update { $0.take() } }

  public func signal(_ number: Int32) {
    process.read { if let pid = $0?.pid { kill(pid, number) } }
  }

  /// Runs one of tpm2-tools.
  @discardableResult
  public func tool(_ name: String, _ arguments: String...) async throws -> Subprocess.Outcome {
    try await Subprocess.run(["tpm2_" + name] + arguments, environment: ["TPM2TOOLS_TCTI": device])
  }

  /// A device that passes each command on to this chip, and adds what crosses to the files `sent` and `received`. The
  /// command with the number `failing`, counted over all of its uses, gets an error: before the chip has seen it, or
  /// after it has carried it out. With `isLasting`, so does each later one.
  public func relay(
    recordingIn folder: String, failing: Int = 0, isCarriedOut: Bool = false,
    isLasting: Bool = false
  ) throws -> String {
    let script = try directory.write(Self.relayScript.utf8, to: "relay.py")
    return
      "cmd:exec /usr/bin/python3 -S \(script) \(directory["tpm"]) \(folder) \(failing) \(isCarriedOut) \(isLasting)"
  }

  /// A relay that lets another user of the chip remove `cell`, just before the command with the number `command`.
  public func relay(recordingIn folder: String, removing cell: UInt32, before command: Int) throws
    -> String
  {
    try relay(recordingIn: folder) + " \(command) \(cell)"
  }

  private static let relayScript = """
    import _socket, os, sys
    chip, folder, failing, carried_out, lasting, *removal = sys.argv[1:]
    def note(name, data):
        with open(folder + '/' + name, 'ab') as file:
            file.write(data)
            return file.tell()
    while command := os.read(0, 4096):
        number = note('commands', b'.')
        if removal and number == int(removal[0]):
            os.system(f'tpm2_nvundefine -T swtpm:path={chip} {removal[1]} >/dev/null 2>&1')
        fails = number == int(failing) or lasting == 'true' and number > int(failing)
        if not fails or carried_out == 'true':
            link = _socket.socket(_socket.AF_UNIX)
            link.connect(chip)
            link.sendall(command)
            answer = link.recv(4096)
            link.close()
        if fails:
            answer = bytes.fromhex('80010000000a00000101')
        note('sent', command)
        note('received', answer)
        os.write(1, answer)
    """

  public func wrongGuesses() async throws -> Int {
    let line = try await tool("getcap", "properties-variable").lines.first {
      $0.contains("LOCKOUT_COUNTER")
    }
    return Int(line!.split(separator: "0x")[1], radix: 16)!
  }

  public func cells() async throws -> [String] {
    try await tool("getcap", "handles-nv-index").lines
  }

  /// The objects and sessions that somebody has not flushed.
  public func leftovers() async throws -> [String] {
    try await tool("getcap", "handles-transient").lines
      + tool("getcap", "handles-loaded-session").lines
  }
}
