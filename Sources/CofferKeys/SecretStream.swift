import CSodium
import CofferCore

/// libsodium's secret stream: messages that cannot be altered, reordered or cut off unnoticed.
package final class SecretStream {
  package static let headerLength: Int = 24
  package static let overhead: Int = 17

  private var state: crypto_secretstream_xchacha20poly1305_state =
    crypto_secretstream_xchacha20poly1305_state()
  package private(set) var header: [UInt8]

  /// Its key comes from `secret` and `context`, which is 16 to 64 bytes. With a `header` it reads,
  /// and without one it writes.
  package init(secret: SecretBytes, context: [UInt8], header: [UInt8]? = nil) throws {
    self.header = header ?? [UInt8](repeating: 0, count: Self.headerLength)
    guard self.header.count == Self.headerLength else {
      throw CofferError(.damaged, "The stream is cut short.")
    }
    try wipingStack {
      try Sodium.deriveKey(from: secret, context: context).withPointer { key in
        _ =
          header == nil
          ? crypto_secretstream_xchacha20poly1305_init_push(&state, &self.header, key)
          : crypto_secretstream_xchacha20poly1305_init_pull(&state, self.header, key)
      }
    }
  }

  deinit {
    withUnsafeMutableBytes(of: &state) {
      if let start = $0.baseAddress { sodium_memzero(start, $0.count) }
    }
  }

  package func seal(_ message: [UInt8], context: [UInt8] = [], isLast: Bool = false) -> [UInt8] {
    var box = [UInt8](repeating: 0, count: message.count + Self.overhead)
    let tag =
      isLast
      ? crypto_secretstream_xchacha20poly1305_tag_final()
      : crypto_secretstream_xchacha20poly1305_tag_message()
    crypto_secretstream_xchacha20poly1305_push(
      &state, &box, nil, message, UInt64(message.count), context, UInt64(context.count), tag)
    return box
  }

  /// Nil if it is not the next message.
  package func open(_ box: [UInt8], context: [UInt8] = []) -> (message: [UInt8], isLast: Bool)? {
    guard box.count >= Self.overhead else { return nil }
    var message = [UInt8](repeating: 0, count: box.count - Self.overhead)
    var tag = UInt8(0)
    guard
      crypto_secretstream_xchacha20poly1305_pull(
        &state, &message, nil, &tag, box, UInt64(box.count), context, UInt64(context.count)) == 0
    else { return nil }
    return (message, tag == crypto_secretstream_xchacha20poly1305_tag_final())
  }
}
