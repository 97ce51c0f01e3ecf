import CCofferShims
import Glibc

/// Reads the process's and the machine's posture from the kernel.
struct MachineProbe {
  /// What `/proc`, `/sys` and `/etc` are under.
  var root: String = ""

  func concerns(passphraseFile: String?) -> [Posture.Concern] {
    [tracer, preloadedLibraries, coreDumps, swap, storedPassphrase(in: passphraseFile)].compactMap {
      $0
    }
  }

  private var tracer: Posture.Concern? {
    guard let pid = lines("/proc/self/status").first(where: { $0.first == "TracerPid:" })?.last,
      pid != "0"
    else { return nil }
    return Posture.Concern(
      .tracer, "Process \(pid) is tracing this one, and can read its keys.",
      remedy: "Detach the debugger or tracer.")
  }

  private var preloadedLibraries: Posture.Concern? {
    let hasList = lines("/etc/ld.so.preload").contains { $0.first?.hasPrefix("#") == false }
    let ways =
      ["LD_PRELOAD", "LD_AUDIT"].filter { environmentValue($0) != nil }
      + (hasList ? ["/etc/ld.so.preload"] : [])
    guard !ways.isEmpty else { return nil }
    return Posture.Concern(
      .preloadedLibraries,
      "Libraries are loaded into this process by \(ways.joined(separator: " and ")).",
      remedy: "Clear that, unless you put them there.")
  }

  /// The limit on size does not hold for a dump that is piped to a program.
  private var coreDumps: Posture.Concern? {
    let limit = lines("/proc/self/limits").first { $0.starts(with: ["Max", "core"]) }?.dropFirst(4)
      .first
    let isPiped = lines("/proc/sys/kernel/core_pattern").first?.first?.hasPrefix("|") == true
    guard coffer_is_dumpable(), limit != "0" || isPiped else { return nil }
    return Posture.Concern(
      .coreDumps, "A crash of this process would dump its memory, with the open data in it.",
      remedy: "Call Posture.makeUndumpable() at start.")
  }

  private var swap: Posture.Concern? {
    let plain = lines("/proc/swaps").dropFirst().compactMap(\.first).filter {
      !isPrivate(blockDevice: device(of: $0))
    }
    guard !plain.isEmpty else { return nil }
    return Posture.Concern(
      .unencryptedSwap,
      "Open data can be swapped to \(plain.joined(separator: ", ")), which is not encrypted.",
      remedy: "Encrypt the swap, use zram, or set MemorySwapMax=0 in the service's unit.")
  }

  private func storedPassphrase(in file: String?) -> Posture.Concern? {
    let remedy = "Have a person type it, or pass it through a pipe."
    if let value = getenv("COFFER_PASSPHRASE"), value.pointee != 0 {
      return Posture.Concern(
        .storedPassphrase,
        "The passphrase is in the environment, and stays in memory after a lock.", remedy: remedy)
    }
    guard let file, (try? FileSystem.kind(of: file)) == .file else { return nil }
    return Posture.Concern(
      .storedPassphrase, "The passphrase is stored on this device, in \(file).", remedy: remedy)
  }

  /// The directory in `/sys` of a swap partition, or of the device that a swap file is on.
  private func device(of swap: String) -> String {
    var status = stat()
    guard stat(root + swap, &status) == 0, status.st_mode & S_IFMT == S_IFREG else {
      return "/sys/class/block/"
        + FileSystem.name(of: (try? FileSystem.resolve(root + swap)) ?? swap)
    }
    let number = UInt64(status.st_dev)
    return "/sys/dev/block/\(number >> 8 & 0xFFF):\(number & 0xFF | number >> 12 & 0xFFF00)"
  }

  /// In memory, encrypted, or wholly on devices that are.
  private func isPrivate(blockDevice path: String) -> Bool {
    if FileSystem.name(of: path).hasPrefix("zram")
      || lines(path + "/dm/uuid").first?.first?.hasPrefix("CRYPT-") == true
    {
      return true
    }
    let beneath = (try? FileSystem.list(root + path + "/slaves")) ?? []
    return !beneath.isEmpty
      && beneath.allSatisfy { isPrivate(blockDevice: "/sys/class/block/" + $0) }
  }

  /// Each line as its words. A file that cannot be read has none.
  private func lines(_ path: String) -> [[String]] {
    let bytes = (try? File(root + path, .read).readToEnd(limit: 1 << 20)) ?? []
    return String(decoding: bytes, as: UTF8.self).split(separator: "\n").map {
      $0.split(whereSeparator: \.isWhitespace).map(String.init)
    }
  }
}
