import CofferCore
import CofferKeys

/// Reads a database file from its start, a stretch at a time, and checks each page as it goes.
package struct PageScan {
  package static let stretch: Int = 1 << 20

  package let size: Int
  private let file: File
  private let name: String
  private let authenticator: PageAuthenticator

  /// It keeps nothing that decrypts.
  package init(_ file: File, named name: String, key: SecretBytes) throws {
    self.file = file
    self.name = name
    size = try file.size()
    authenticator = try PageAuthenticator(
      fileKey: key, salt: file.read(PageAuthenticator.saltLength, at: 0))
  }

  /// Throws `damaged`, naming the pages, once it has read the whole file. With `take`, it does so at
  /// the first bad page instead, which is never handed on.
  package func run(progress: (Int) throws -> Void, take: (([UInt8]) throws -> Void)? = nil) throws {
    var first: [Int] = []
    var count = 0
    for offset in stride(from: 0, to: size, by: Self.stretch) where count == 0 || take == nil {
      let bytes = try file.read(min(Self.stretch, size - offset), at: offset)
      let failures = try authenticator.failures(
        in: bytes, firstPage: offset / PageAuthenticator.pageSize + 1)
      first = Array((first + failures).prefix(5))
      count = count + failures.count
      if count == 0 { try take?(bytes) }
      try progress(offset + bytes.count)
    }
    guard count > 0 || size == 0 else { return }
    let pages =
      first.map(String.init).joined(separator: ", ")
      + (count > first.count ? " and \(count - first.count) more" : "")
    throw CofferError(
      .damaged,
      "The file \(name) \(size == 0 ? "is empty" : "is damaged or was tampered with, at page \(pages)").",
      hint: "Restore the vault from a backup. Tables in other compartments can still be exported.",
      compartment: Compartment.all.first { $0.fileName == name })
  }
}
