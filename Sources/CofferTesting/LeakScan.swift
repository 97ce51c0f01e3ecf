import Coffer
import Glibc

/// Looks for plaintext in files.
package struct LeakScan {
  private static let chunk: Int = 1 << 20

  private let needles: [[UInt8]]

  package init(_ values: [String]) {
    needles = values.filter { !$0.isEmpty }.flatMap { value in
      [
        Array(value.utf8), value.utf16.flatMap(\.bigEndianBytes),
        value.utf16.flatMap(\.byteSwapped.bigEndianBytes),
      ]
    }
  }

  /// The paths under `directory` whose name or contents hold a value.
  package func files(in directory: String) throws -> [String] {
    try FileSystem.list(directory).flatMap { name -> [String] in
      let path = "\(directory)/\(name)"
      if matches(Array(name.utf8)) { return [path] }
      return switch try FileSystem.kind(of: path) {
      case .directory: try files(in: path)
      case .file: try holdsValue(File(path, .read)) ? [path] : []
      case .other, nil: []
      }
    }
  }

  private func holdsValue(_ file: File) throws -> Bool {
    let overlap = needles.map(\.count).max() ?? 0
    return try stride(from: 0, to: file.size(), by: Self.chunk).contains {
      matches(try file.read(Self.chunk + overlap, at: $0))
    }
  }

  private func matches(_ bytes: [UInt8]) -> Bool { needles.contains { bytes.holds($0) } }
}

extension [UInt8] {
  /// Whether `needle` stands anywhere in this. Fast in a debug build too.
  package func holds(_ needle: [UInt8]) -> Bool {
    guard let first = needle.first(where: { $0 != 0 }) ?? needle.first,
      let lead = needle.firstIndex(of: first)
    else { return true }
    return withUnsafeBytes { haystack in
      guard let start = haystack.baseAddress else { return false }
      var offset = lead
      let last = count - needle.count + lead
      while offset <= last, let hit = memchr(start + offset, Int32(first), last - offset + 1) {
        if memcmp(hit - lead, needle, needle.count) == 0 { return true }
        offset = UnsafeRawPointer(hit) - start + 1
      }
      return false
    }
  }
}
