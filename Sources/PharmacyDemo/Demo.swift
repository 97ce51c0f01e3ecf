import Coffer
import FoundationEssentials

struct Patient: Codable {
  var id: Int64?
  var name: String
  var phone: String?
}

struct Medication: Codable {
  var patient: String
  var medicine: String
  var dose: String
}

/// A day at the pharmacy kiosk, on a scratch vault. Its argument is the directory of migrations.
@main
enum Demo {
  static func main() async throws {
    let scratch = FileManager.default.temporaryDirectory.path + "/coffer-demo-\(UUID())"
    defer { try? FileManager.default.removeItem(atPath: scratch) }

    let passphrase = Passphrase("correct horse battery staple")
    var configuration = Vault.Configuration()
    configuration.deviceKeyPath = scratch + "/device-key"
    configuration.passphraseProvider = { passphrase }

    print("\n1. Make a vault, and migrate it")
    let vault = try await Vault.create(
      at: scratch + "/vault", passphrase: passphrase, configuration: configuration)
    try await vault.migrate(from: CommandLine.arguments.dropFirst().first ?? "Schemas")
    for file in try await vault.status().files {
      print("   \(file.compartment): \(file.tables.joined(separator: ", "))")
    }
    let device = SimulatedLockSource()
    try vault.follow(device)
    vault.onDidClose(.complete) { print("   (hook: the complete class is closed, its keys wiped)") }
    vault.onDidOpen(.complete) { print("   (hook: the complete class is open)") }

    print("\n2. Write to all three classes in one atomic commit")
    try await vault.write(serveCustomer)
    await showEverything(in: vault)

    print("\n3. Lock")
    await device.lock()
    await showEverything(in: vault)
    await attempt("log a location") {
      try await vault.write {
        try $0.execute("INSERT INTO location_log (latitude, longitude) VALUES (\(52.5), \(13.4))")
      }
      return "done"
    }

    print("\n4. Unlock")
    try await device.unlock()
    await showEverything(in: vault)
    await attempt("add a card for nobody") {
      try await vault.write {
        try $0.execute("INSERT INTO cards (patient_id, number) VALUES (99, '5555555555554444')")
      }
      return "done"
    }
    let mistakes: [(String, SQL)] = [
      (
        "put a card number in the settings",
        "INSERT INTO settings VALUES ('note', \("4111 1111 1111 1111"))"
      ),
      ("copy names to the settings", "INSERT INTO settings SELECT 'last', name FROM patients"),
    ]
    for (what, statement) in mistakes {
      await attempt(what) {
        try await vault.write { try $0.execute(statement) }
        return "done"
      }
    }
    await attempt("attach a plaintext file") {
      try await vault.write { try $0.execute("ATTACH \(scratch + "/leak.db") AS leak KEY ''") }
      return "done"
    }
    await vault.close()
  }

  @Sendable static func serveCustomer(_ db: Writer) throws {
    let patient = try db.insert(Patient(name: "Test Patient", phone: "555-0100"), into: "patients")
    try db.execute(
      """
      INSERT INTO settings VALUES ('language', 'en');
      INSERT INTO medicines VALUES (1, 'Amoxicillin', 1250);
      INSERT INTO prescriptions (patient_id, medicine_id, dose) VALUES (\(patient), 1, '500 mg');
      INSERT INTO cards (id, patient_id, number) VALUES (1, \(patient), \("4111111111111111"));
      INSERT INTO orders (patient_id, card_id, total_cents) VALUES (\(patient), 1, 1250);
      """)
  }

  static func showEverything(in vault: Vault) async {
    await attempt("read the medication") {
      try await vault.read { try $0.fetchAll(Medication.self, "SELECT * FROM medication") }
        .map { "\($0.patient) takes \($0.medicine), \($0.dose)" }.joined()
    }
    let queries: [(String, SQL)] = [
      ("read a card", "SELECT 'ends in ' || substr(number, -4) FROM cards"),
      ("read the pickup queue", "SELECT 'order ' || id || ' is ' || status FROM orders"),
      ("read the settings", "SELECT name || ' = ' || value FROM settings"),
    ]
    for (what, query) in queries {
      await attempt(what) {
        try await vault.read { try $0.fetchOne(String.self, query) } ?? "nothing"
      }
    }
  }

  static func attempt(_ what: String, _ body: @Sendable () async throws -> String) async {
    do {
      print("   ok       \(what): \(try await body())")
    } catch {
      print("   refused  \(what): \((error as? CofferError)?.message ?? "\(error)")")
    }
  }
}
