import CofferTesting

/// Puts a class above each `CREATE TABLE` marked `@low`, `@middle` or `@high`.
public func classed(_ sql: String) -> String {
  sql.replacing("@low ", with: "\n-- coffer:class consumer-grade\n")
    .replacing("@middle ", with: "\n-- coffer:class sensitive\n")
    .replacing("@high ", with: "\n-- coffer:class highly-sensitive\n-- coffer:retain forever\n")
}

/// A table of each class.
public enum ThreeClasses {
  public static let schema = """
    -- coffer:class consumer-grade
    CREATE TABLE low (n INTEGER PRIMARY KEY, padding BLOB);
    -- coffer:class sensitive
    CREATE TABLE middle (n INTEGER PRIMARY KEY, padding BLOB);
    -- coffer:class highly-sensitive
    -- coffer:retain forever
    CREATE TABLE high (n INTEGER PRIMARY KEY, padding BLOB);
    """

  public static let counts =
    "SELECT (SELECT count(*) FROM low), (SELECT count(*) FROM middle), (SELECT count(*) FROM high)"

  @Sendable public static func addToAll(_ db: Writer) throws {
    for table in ["low", "middle", "high"] {
      try db.execute("INSERT INTO \(name: table) (padding) VALUES (0)")
    }
  }
}

/// A table that a hold keeps open, one that a lock closes, and one that stays open.
public let heldSchema = """
  -- coffer:class sensitive
  -- coffer:protection complete-unless-open
  CREATE TABLE held (n);
  -- coffer:class sensitive
  CREATE TABLE closing (n);
  -- coffer:class consumer-grade
  CREATE TABLE plain (n);
  """

public let endlessQuery: SQL =
  "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT max(x) FROM c"

extension Fixture {
  /// With a schema as `classed` takes it, and no notices.
  public static func quiet(_ schema: String) async throws -> Fixture {
    try await Fixture(schema: classed(schema), configuration: .with { _ in })
  }
}
