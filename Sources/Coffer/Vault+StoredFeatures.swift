extension Vault {
  /// Everything that keeps data in a vault. A new feature adds its line at the end.
  ///
  /// Tables come first, since an erasure goes backwards: the others find a person's data by the rows
  /// that are still there.
  static let storedFeatures: [any StoredFeature] = [
    TableFeature(),
    AppendFeature(),
    FileFeature(),
    RecordFeature(),
    KeychainFeature(),
  ]
}
