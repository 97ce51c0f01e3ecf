// `dump` would reach the literals in compiled statements through these.

extension Store: CustomReflectable {
  var customMirror: Mirror { Mirror(self, children: []) }
}

extension Transaction: CustomReflectable {
  var customMirror: Mirror { Mirror(self, children: []) }
}

extension VaultConnection: CustomReflectable {
  var customMirror: Mirror { Mirror(self, children: []) }
}
