import Coffer
import Glibc

/// SQLCipher's C API, from a second copy of the library. The first has Coffer's allocator and page
/// cache, which a user of the bare library would not.
final class StockLibrary: Sendable {
  typealias Handle = OpaquePointer?

  let open:
    @convention(c) (
      UnsafePointer<CChar>, UnsafeMutablePointer<Handle>, Int32, UnsafePointer<CChar>?
    ) -> Int32
  let close: @convention(c) (Handle) -> Int32
  let message: @convention(c) (Handle) -> UnsafePointer<CChar>
  let prepare:
    @convention(c) (Handle, UnsafePointer<CChar>, Int32, UnsafeMutablePointer<Handle>, Handle) ->
      Int32
  let step: @convention(c) (Handle) -> Int32
  let reset: @convention(c) (Handle) -> Int32
  let finalize: @convention(c) (Handle) -> Int32
  let bindInteger: @convention(c) (Handle, Int32, Int64) -> Int32
  let bindReal: @convention(c) (Handle, Int32, Double) -> Int32
  let bindText: @convention(c) (Handle, Int32, UnsafeRawPointer?, Int32, Int) -> Int32
  let integer: @convention(c) (Handle, Int32) -> Int64
  let real: @convention(c) (Handle, Int32) -> Double
  let text: @convention(c) (Handle, Int32) -> UnsafePointer<UInt8>?
  let length: @convention(c) (Handle, Int32) -> Int32

  init(copyingTo path: String) throws {
    let maps = String(
      decoding: try File("/proc/self/maps", .read).readToEnd(limit: 1 << 24) ?? [], as: UTF8.self)
    guard
      let original = maps.split(whereSeparator: \.isWhitespace).first(where: {
        String($0).holds(word: "/libsqlcipher")
      }),
      let bytes = try File(String(original), .read).readToEnd(limit: 1 << 28)
    else { throw CofferError(.notFound, "SQLCipher is not a shared library here.") }
    try FileSystem.replace(path, with: bytes)
    let ownSymbolsFirst: Int32 = 8
    guard let library = dlopen(path, RTLD_NOW | ownSymbolsFirst) else {
      throw CofferError(
        .io, String(cString: dlerror()), hint: "Set TMPDIR to a directory from which code may run.")
    }
    func function<T>(_ name: String) -> T { unsafeBitCast(dlsym(library, name), to: T.self) }
    open = function("sqlite3_open_v2")
    close = function("sqlite3_close")
    message = function("sqlite3_errmsg")
    prepare = function("sqlite3_prepare_v2")
    step = function("sqlite3_step")
    reset = function("sqlite3_reset")
    finalize = function("sqlite3_finalize")
    bindInteger = function("sqlite3_bind_int64")
    bindReal = function("sqlite3_bind_double")
    bindText = function("sqlite3_bind_text")
    integer = function("sqlite3_column_int64")
    real = function("sqlite3_column_double")
    text = function("sqlite3_column_text")
    length = function("sqlite3_column_bytes")
  }
}
