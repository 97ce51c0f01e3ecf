import CofferCore
import CofferKeys
import CofferPolicy
import CofferSQL
import CofferStorage

/// The storage policy as it applies to one vault, at the moment of asking.
package struct Placement: Sendable {
  package let policy: StoragePolicy
  package let keyring: Keyring

  package init(policy: StoragePolicy, keyring: Keyring) {
    self.policy = policy
    self.keyring = keyring
  }

  package func compartment(
    for table: Name, _ classification: Classification, _ protection: ProtectionClass?,
    acceptsRisk: Bool = false, wording: StoragePolicy.Wording? = nil
  )
    throws -> Compartment
  {
    let keybag = keyring.keybag
    return try policy.compartment(
      for: table.description, classification: classification, protection: protection,
      acceptsRisk: acceptsRisk,
      in: StoragePolicy.Circumstances(
        hasPassphrase: keybag.hasPassphrase, isMachineBound: keybag.deviceBinding.isToMachine),
      wording: wording)
  }
}
