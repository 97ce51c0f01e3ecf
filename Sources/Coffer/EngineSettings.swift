import FoundationEssentials

/// What the engine needs of a vault's configuration. `Vault.Configuration` describes each.
struct EngineSettings: Sendable {
  let gracePeriod: Duration
  let leaseTimeout: Duration
  let handOverTimeout: Duration?
  let maximumReaders: Int
  let cacheSize: Int
  let checkpointFrames: UInt32
  let pendingAppendLimit: Int
  let classifier: Classifier
  let functions: [SQLFunction]
  let now: @Sendable () -> Date
  let onNotice: @Sendable (Notice) -> Void
  let features: FeatureHooks
}
