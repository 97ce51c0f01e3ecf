import CofferCore
import FoundationEssentials

extension Property {
  /// For a changed value that is stored as JSON: `stored` with only the changes made to it. So the
  /// other members keep their spelling, and those that the type does not know are not lost.
  ///
  /// Nil if either is not JSON, or if the outcome would not be read as this value.
  package func revising(json stored: SQLValue) -> SQLValue? {
    guard isJSON, let new = JSON(value), let old = JSON(stored),
      let read = reread(stored).flatMap(JSON.init), read.text != old.text
    else { return nil }
    let revised = SQLValue.text(old.revised(from: read, to: new, keepsUnknown: true).text)
    return isRead(from: revised) ? revised : nil
  }
}

extension JSON {
  fileprivate init?(_ value: SQLValue) {
    // What is not JSON has no members to keep.
    guard let bytes = Data(sqlValue: value), let json = try? JSON(parsing: Array(bytes)) else {
      return nil
    }
    self = json
  }

  /// `read` is what the type made of this, encoded again, and `new` is what it has now.
  fileprivate func revised(from read: JSON, to new: JSON, keepsUnknown: Bool) -> JSON {
    if keepsUnknown || scalar != nil, ExactText(read.text) == ExactText(new.text) { return self }
    switch (self, read, new) {
    case (.object(let stored), .object(let read), .object(let new)):
      return .object(Self.revised(stored, from: read, to: new, keepsUnknown: keepsUnknown))
    case (.array(let stored), .array(let read), .array(let new)) where stored.count == read.count:
      return .array(Self.revised(stored, from: read, to: new, keepsUnknown: keepsUnknown))
    default:
      return respelling(date: new, readAs: read) ?? new
    }
  }

  private static func revised(
    _ stored: [(String, JSON)], from read: [(String, JSON)], to new: [(String, JSON)],
    keepsUnknown: Bool
  ) -> [(String, JSON)] {
    let before = Dictionary(read) { first, _ in first }
    let after = Dictionary(new) { first, _ in first }
    let kept = stored.compactMap { key, value -> (String, JSON)? in
      guard let old = before[key] else {
        return (after[key] ?? (keepsUnknown ? value : nil)).map { (key, $0) }
      }
      return after[key].map { (key, value.revised(from: old, to: $0, keepsUnknown: keepsUnknown)) }
    }
    let storedKeys = Set(stored.map(\.0))
    return kept + new.filter { !storedKeys.contains($0.0) }
  }

  /// An item that is unchanged is kept wherever it has moved. Any other may be a new one, so it
  /// takes the spelling of the item in its place, but none of its unknown members.
  private static func revised(
    _ stored: [JSON], from read: [JSON], to new: [JSON], keepsUnknown: Bool
  ) -> [JSON] {
    var places = Dictionary(grouping: read.indices.reversed()) { ExactText(read[$0].text) }
    return new.enumerated().map { index, item in
      if keepsUnknown, let place = places[ExactText(item.text)]?.popLast() { return stored[place] }
      guard !stored.isEmpty else { return item }
      let place = min(index, stored.count - 1)
      return stored[place].revised(from: read[place], to: item, keepsUnknown: false)
    }
  }

  /// `new` written as this is, if both are dates.
  private func respelling(date new: JSON, readAs read: JSON) -> JSON? {
    guard let old = scalar.flatMap(StoredDate.init), old.date.sqlValue == read.scalar,
      let date = new.scalar.flatMap(Date.init(sqlValue:)), date.sqlValue == new.scalar
    else { return nil }
    return switch old.format.value(of: date) {
    case .text(let text): .text(text)
    case .integer(let number): .number(String(number))
    case .real(let number): .number(String(number))
    default: nil
    }
  }

  private var scalar: SQLValue? {
    switch self {
    case .text(let text): .text(text)
    case .number(let digits):
      Int64(digits).map(SQLValue.integer) ?? Double(digits).map(SQLValue.real)
    default: nil
    }
  }
}
