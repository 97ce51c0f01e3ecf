import CCofferShims

/// Goes around each call of SQLite that can key, read, write or close a file.
///
/// `exit` waits for such a call to reach a safe point before it tears down SQLCipher's
/// cryptography, and no new one begins afterwards.
@inline(__always)
func holdingOffExit<T>(_ call: () -> T) -> T {
  coffer_enter_sqlite()
  defer { coffer_leave_sqlite() }
  return call()
}
