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
    CREATE TABLE visits (person INTEGER DEFAULT 0 REFERENCES people ON UPDATE SET DEFAULT);
    -- coffer:class sensitive
    -- coffer:protection until-first-unlock
    CREATE VIRTUAL TABLE letters USING fts5(body);
    -- coffer:class sensitive
    -- coffer:protection none
    -- coffer:accept-risk needed at boot
    -- coffer:subject person of people
    CREATE TABLE contacts (name TEXT PRIMARY KEY, person) WITHOUT ROWID;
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

  static let files = [
    "machine-id": "0123456789abcdef0123456789abcdef\n",
    "coffer.device-key": "a credential, of 32 bytes or more\n",
    "Schemas/1_legacy.sql": "CREATE TABLE legacy (a);",
    "Schemas/2_everything.sql": schema,
    "Schemas/3_rules.sql": """
    CREATE TABLE unmarked (a);
    -- coffer:table cards
    -- coffer:retain 30 days after made
    -- migrate:down
    DROP TABLE unmarked;
    """,
    "Schemas/R__names.sql":
      "DROP VIEW IF EXISTS names; CREATE VIEW names AS SELECT name FROM people;",
  ]

  /// What golang-migrate would have made of the first migration.
  private static let dump = """
    CREATE TABLE legacy (a); INSERT INTO legacy VALUES ('inherited');
    CREATE TABLE schema_migrations (version, dirty); INSERT INTO schema_migrations VALUES (1, 0);
    """

  private struct Finger: Authenticator {
    func confirmPresence(for item: KeychainItem) -> Bool { true }
    func enrolment() -> Data { Data([1]) }
  }

  static func run(_ child: Child) async throws {
    var configuration = child.configuration
    configuration.now = { Date(timeIntervalSince1970: 1_767_225_600) }
    (configuration.deviceKeyPath, configuration.credentialsDirectory) = (nil, child.directory)
    configuration.machineIDPath = child.directory + "/machine-id"
    configuration.installMarkerPath = child.directory + "/marker"
    (configuration.bindsDeviceKeyToMachine, configuration.applicationSecret) = (true, [1, 2, 3])
    configuration.authenticator = Finger()
    try FileSystem.makeDirectory(child.directory + "/Schemas")
    for (name, text) in files {
      try FileSystem.replace("\(child.directory)/\(name)", with: Array(text.utf8))
    }

    let (path, passphrase) = (child.directory + "/vault", Passphrase(Fixture.passphraseText))
    let first = try await Vault.create(
      at: path, passphrase: passphrase, configuration: configuration)
    let scratch = try ScratchDirectory()
    _ = try await first.importDatabase(
      at: scratch.write(dump.utf8, to: "legacy.sql"),
      options: ImportOptions(defaultClassification: .consumerGrade))
    _ = try await first.keychain.items()
    try await first.rotateKeys(with: passphrase)
    await first.close()
    // A fresh install.
    try FileSystem.remove(child.directory + "/marker")

    let vault = try await Vault.open(
      at: path, unlockingWith: passphrase, configuration: configuration)
    try await vault.migrate(from: child.directory + "/Schemas", defaultClassification: .sensitive)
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
        INSERT INTO contacts VALUES ('night desk', 1);
        INSERT INTO parcels VALUES ('5555555555554444');
        INSERT INTO cache VALUES ('left out');
        INSERT INTO settings VALUES ('en');
        """)
    }
    let subject = Subject(table: "people", key: 1)
    _ = try await vault.records.put(
      json: #"{"colour":"red"}"#, in: "notes", id: "a",
      options: RecordOptions(about: .owner, classification: .sensitive))
    _ = try await vault.records.put(
      json: #"{"card":"4111111111111111"}"#, in: "notes", id: "b",
      options: RecordOptions(retention: .days(30), subject: subject))
    _ = try await vault.files.put(
      Data(repeating: 97, count: 1_050_000), as: "scan",
      options: FileOptions(.sensitive, retention: .days(30), subject: subject))
    for accessibility in KeychainItem.Accessibility.allCases {
      let item = KeychainItem(
        service: "sync", account: accessibility.rawValue, kind: .token,
        accessibility: accessibility, attributes: ["a": "b"],
        presence: accessibility == .whenPassphraseSet ? .passphrase : nil)
      try await vault.keychain.add(Data(accessibility.rawValue.utf8), as: item)
    }
    try await vault.keychain.add(
      Data("boot".utf8),
      as: KeychainItem(
        service: "sync", account: "boot", kind: .credential, accessibility: .always,
        presence: .currentEnrolment, acceptedRisk: "needed at boot"))
  }
}
