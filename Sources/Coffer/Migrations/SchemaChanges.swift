/// How one catalog differs from another, in words.
struct SchemaChanges {
  private(set) var lines: [String] = []

  init(from before: Catalog, to after: Catalog) {
    let old = Schema(before)
    let new = Schema(after)
    for object in before.objects
    where !object.isImplied
      && new.object(named: object.name, like: object.type)?.type != object.type
    {
      lines.append("drops \(object.type) \(object.name)")
    }
    for object in after.objects where !object.isImplied {
      let policy = object.type == .table ? new.policy(of: object.name) : nil
      guard let earlier = old.object(named: object.name, like: object.type),
        earlier.type == object.type
      else {
        lines.append(
          "creates \(object.type) \(object.name)" + (policy.map { " as \($0.compartment)" } ?? ""))
        continue
      }
      if let policy, let was = old.policy(of: object.name) {
        compare(was, policy, isRedefined: earlier.sql != object.sql)
      } else if earlier.sql != object.sql {
        lines.append("changes \(object.type) \(object.name)")
      }
    }
  }

  private mutating func compare(_ old: TablePolicy, _ new: TablePolicy, isRedefined: Bool) {
    let count = lines.count
    if isRedefined {
      let before = old.columns.map(\.name)
      let after = new.columns.map(\.name)
      let kept = Set(before).intersection(after)
      lines += before.filter { !kept.contains($0) }.map { "drops column \(new.name).\($0)" }
      lines += after.filter { !kept.contains($0) }.map { "adds column \(new.name).\($0)" }
    }
    if isRedefined, lines.count == count { lines.append("changes table \(new.name)") }
    if old.compartment != new.compartment {
      lines.append("moves table \(new.name) from \(old.compartment) to \(new.compartment)")
    } else if !old.hasSameDirectives(as: new) {
      lines.append("changes the rules of table \(new.name)")
    }
  }
}
