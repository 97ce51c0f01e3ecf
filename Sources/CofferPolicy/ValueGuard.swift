import CofferCore

/// Decides which values one column may hold.
package struct ValueGuard: Sendable {
  private let classification: Classification
  private let classifier: Classifier
  private let secret: FieldName.Secret?
  private let allowed: Set<String>

  /// `allowed` names the kinds that are not looked for.
  package init(
    column: String, classification: Classification, allowed: Set<String> = [],
    classifier: Classifier
  ) {
    self.classification = classification
    self.classifier = classifier
    self.allowed = allowed
    secret = FieldName(column).secret
  }

  /// The kinds in the text or blob that are prohibited, or provably above the column's class.
  package func offences(in bytes: UnsafeRawBufferPointer) -> [Finding.Kind] {
    var kinds = classifier.proofs(in: bytes)
    if let kind = secret?.prohibits(String(decoding: bytes, as: UTF8.self)) { kinds.append(kind) }
    if bytes.first == UInt8(ascii: "{") || bytes.first == UInt8(ascii: "["),
      SecretKeys.mayOccur(in: Scanned(bytes)), let json = try? JSON(stored: Array(bytes))
    {
      kinds += Self.secrets(in: json, field: nil)
    }
    if kinds.isEmpty { return kinds }
    return kinds.filter { kind in
      !allowed.contains(kind.description) && kind.classification.map { $0 > classification } ?? true
    }
  }

  package func offences(in number: Int64) -> [Finding.Kind] {
    guard secret != nil || number >= 1_000_000_000_000 || !classifier.detectors.isEmpty,
      var text = secret == nil ? Classifier.text(of: number) : String(number)
    else { return [] }
    return text.withUTF8 { offences(in: UnsafeRawBufferPointer($0)) }
  }

  private static func secrets(in json: JSON, field: FieldName.Secret?) -> [Finding.Kind] {
    switch json {
    case .null, .bool: []
    case .number(let text), .text(let text): field?.prohibits(text).map { [$0] } ?? []
    case .array(let items): items.flatMap { secrets(in: $0, field: field) }
    case .object(let members): members.flatMap { secrets(in: $1, field: FieldName($0).secret) }
    }
  }
}
