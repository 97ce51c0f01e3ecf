import CofferTesting
import Foundation

extension Fixture {
  /// The files and logs in which a holder of every key can find any of `values`, in any page.
  ///
  /// The pages are decrypted by OpenSSL, not SQLCipher, so free pages and stale frames count too.
  public func filesHolding(_ values: String...) async throws -> [String] {
    try await files(
      in: directory["vault"], holding: values, keys: vault.exportKeys(with: passphrase))
  }
}

/// As `Fixture.filesHolding(_:)`, for any vault.
public func files(in vault: String, holding values: [String], keys: [ExportedKey]) async throws
  -> [String]
{
  var found: [String] = []
  for key in keys {
    for (name, header, frame) in [
      (key.compartment.fileName, 0, 0), (key.compartment.fileName + "-wal", 32, 24),
    ] {
      guard let bytes = try File(ifPresent: "\(vault)/\(name)")?.readToEnd(limit: .max - 1) else {
        continue
      }
      let pages = stride(from: header + frame, through: bytes.count - 4_096, by: 4_096 + frame)
      let plain = pages.flatMap { decrypt(page: bytes[$0..<$0 + 4_096], keyHex: Array(key.hex)) }
      if values.contains(where: { plain.holds(Array($0.utf8)) }) { found.append(name) }
    }
  }
  return found
}

/// AES-256-CBC, with the IV in the 80 bytes that end each page. The first page begins with 16
/// bytes of salt, which garbles only the block that holds the file's header.
private func decrypt(page: ArraySlice<UInt8>, keyHex: [Character]) -> [UInt8] {
  typealias SetKey = @convention(c) (UnsafeRawPointer, Int32, UnsafeMutableRawPointer) -> Int32
  typealias Run =
    @convention(c) (
      UnsafeRawPointer, UnsafeMutableRawPointer, Int, UnsafeRawPointer, UnsafeMutableRawPointer,
      Int32
    ) -> Void
  let key = stride(from: 0, to: 64, by: 2).map { UInt8(String(keyHex[$0...$0 + 1]), radix: 16)! }
  var (schedule, iv) = ([UInt64](repeating: 0, count: 64), Array(page.suffix(80).prefix(16)))
  var plain = [UInt8](repeating: 0, count: 4_016)
  precondition(
    unsafeBitCast(dlsym(nil, "AES_set_decrypt_key"), to: SetKey.self)(key, 256, &schedule) == 0)
  unsafeBitCast(dlsym(nil, "AES_cbc_encrypt"), to: Run.self)(
    Array(page), &plain, plain.count, schedule, &iv, 0)
  return plain
}
