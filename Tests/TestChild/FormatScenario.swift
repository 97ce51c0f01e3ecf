import CofferTesting
import FoundationEssentials

/// Makes the fixture for a stored format: a vault and a backup that use every feature. It ends in a
/// commit to two files, which the armed fault is to interrupt.
enum FormatScenario {
  static let schema = """
    -- coffer:class sensitive
    -- coffer:subject id
    CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, initial AS (substr(name, 1, 1)));
    CREATE INDEX people_by_name ON people (name);
    -- coffer:class highly-sensitive
    -- coffer:retain 90 days after made
    -- coffer:subject person
    CREATE TABLE cards (person INTEGER REFERENCES people ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED, number TEXT, made TEXT);
    -- coffer:class highly-sensitive
    -- coffer:protection complete-unless-open
    -- coffer:retain forever
    CREATE TABLE readings (id INTEGER PRIMARY KEY, value);
    -- coffer:class sensitive
    -- coffer:protection complete-unless-open
    CREATE TABLE visits (person INTEGER REFERENCES people);
    -- coffer:class sensitive
    -- coffer:protection until-first-unlock
    CREATE VIRTUAL TABLE letters USING fts5(body);
    -- coffer:class sensitive
    -- coffer:protection none
    -- coffer:accept-risk needed at boot
    CREATE TABLE contacts (name TEXT PRIMARY KEY) WITHOUT ROWID;
    -- coffer:class consumer-grade
    -- coffer:protection complete
    -- coffer:allow card-number in code
    CREATE TABLE parcels (code TEXT) STRICT;
    -- coffer:class consumer-grade
    -- coffer:protection complete-unless-open
    -- coffer:backup exclude
    CREATE TABLE cache (a);
    -- coffer:class consumer-grade
    CREATE TABLE tally (initial TEXT);
    -- coffer:class consumer-grade
    -- coffer:protection none
    CREATE TABLE settings (a);
    CREATE VIEW payers AS SELECT name, number FROM people JOIN cards ON person = id;
    -- coffer:declassify an initial names nobody
    CREATE TRIGGER counting AFTER INSERT ON people BEGIN INSERT INTO tally VALUES (NEW.initial); END;
    """

  static func run(_ child: Child) async throws {
    var configuration = child.configuration
    configuration.now = { Date(timeIntervalSince1970: 1_767_225_600) }
    configuration.machineIDPath = child.directory + "/machine-id"
    configuration.installMarkerPath = child.directory + "/marker"
    (configuration.bindsDeviceKeyToMachine, configuration.applicationSecret) = (true, [1, 2, 3])
    try FileSystem.replace(
      configuration.machineIDPath, with: Array("0123456789abcdef0123456789abcdef\n".utf8))
    try FileSystem.makeDirectory(child.directory + "/Schemas")
    try FileSystem.replace(child.directory + "/Schemas/1_everything.sql", with: Array(schema.utf8))
    try FileSystem.replace(
      child.directory + "/Schemas/R__names.sql",
      with: Array("DROP VIEW IF EXISTS names; CREATE VIEW names AS SELECT name FROM people;".utf8))

    let passphrase = Passphrase(Fixture.passphraseText)
    let vault = try await Vault.create(
      at: child.directory + "/vault", passphrase: passphrase, configuration: configuration)
    try await vault.migrate(from: child.directory + "/Schemas")
    try FileSystem.replace(
      child.directory + "/recovery-key",
      with: Array(await vault.makeRecoveryKey(with: passphrase).text.utf8))
    try await fill(vault)
    await vault.lock()
    try await vault.append(contentsOf: [["person": 1], ["person": 99]], to: "visits")
    try await vault.unlock(passphrase)
    _ = try await vault.backUp(to: child.directory + "/backup")

    await vault.lock()
    try await vault.write { db in
      for row in [Reading(value: nil as Int?), Reading(value: 7)] {
        try db.append(contentsOf: [row], to: "readings")
      }
      try db.append(contentsOf: [Reading(value: 1.5)], to: "readings")
      try db.append(contentsOf: [Reading(value: "ü")], to: "readings")
      try db.append(contentsOf: [Reading(value: Data([0, 255]))], to: "readings")
    }
    try? await vault.unlock(Passphrase("not the right one"))
    child.arm()
    try await vault.write {
      try $0.execute("INSERT INTO settings VALUES ('torn'); INSERT INTO tally VALUES ('torn')")
    }
  }

  private struct Reading<Value: Encodable>: Encodable { let value: Value }

  private static func fill(_ vault: Vault) async throws {
    try await vault.write { db in
      try db.execute(
        """
        INSERT INTO people (name) VALUES ('Test Patient');
        INSERT INTO cards VALUES (1, '4111111111111111', '2026-01-01');
        INSERT INTO letters VALUES ('about a repeat prescription');
        INSERT INTO contacts VALUES ('night desk');
        INSERT INTO parcels VALUES ('5555555555554444');
        INSERT INTO cache VALUES ('left out');
        INSERT INTO settings VALUES ('en');
        """)
    }
    let subject = Subject(table: "people", key: 1)
    _ = try await vault.records.put(
      json: #"{"colour":"red"}"#, in: "notes", id: "a", options: RecordOptions(about: .owner))
    _ = try await vault.records.put(
      json: #"{"card":"4111111111111111"}"#, in: "notes", id: "b",
      options: RecordOptions(retention: .days(30), subject: subject))
    _ = try await vault.files.put(
      Data(repeating: 97, count: 270_000), as: "scan",
      options: FileOptions(.sensitive, retention: .days(30), subject: subject))
    for accessibility in KeychainItem.Accessibility.allCases {
      let item = KeychainItem(
        service: "sync", account: accessibility.rawValue, kind: .token,
        accessibility: accessibility, attributes: ["a": "b"],
        presence: accessibility == .whenPassphraseSet ? .passphrase : nil)
      try await vault.keychain.add(Data(accessibility.rawValue.utf8), as: item)
    }
  }
}
