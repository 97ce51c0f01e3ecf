// `dump` would reach the literals in compiled statements through these.

extension Vault: CustomReflectable {
  /// Shows nothing, so that `dump` leaks nothing.
  public var customMirror: Mirror { Mirror(self, children: []) }
}

extension Store: CustomReflectable {
  var customMirror: Mirror { Mirror(self, children: []) }
}

extension Transaction: CustomReflectable {
  var customMirror: Mirror { Mirror(self, children: []) }
}

extension VaultConnection: CustomReflectable {
  var customMirror: Mirror { Mirror(self, children: []) }
}
