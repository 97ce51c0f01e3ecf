// `dump` would reach the literals in compiled statements through these.

extension Store: CustomReflectable {
  package var customMirror: Mirror { Mirror(self, children: []) }
}

extension Transaction: CustomReflectable {
  package var customMirror: Mirror { Mirror(self, children: []) }
}

extension VaultConnection: CustomReflectable {
  package var customMirror: Mirror { Mirror(self, children: []) }
}
