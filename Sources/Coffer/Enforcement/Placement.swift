/// The storage policy as it applies to one vault, at the moment of asking.
struct Placement: Sendable {
  let policy: StoragePolicy
  let keyring: Keyring

  func compartment(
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
