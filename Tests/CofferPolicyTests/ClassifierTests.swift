import TestSupport
import Testing

@Suite struct ClassifierTests {
  func verdict(_ json: String, about: About = .others, in collection: String? = nil) throws
    -> Verdict
  {
    Verdict(
      try Classifier().findings(in: JSONText(parsing: Array(json.utf8)), of: collection),
      about: about)
  }

  @Test(arguments: [
    ("first_name firstName FIRSTNAME First-Name customer_name", Finding.Kind.personName),
    ("BillingAddress date_of_birth DOB ZIP_CODE", .personal), ("eMail2 E_MAIL workEmails", .email),
    ("cardNumber CCNum PAN", .cardNumber), ("SSN userSSN passport_no national_id", .nationalID),
    ("diagnosis Allergies bloodType ICD10Code", .health),
    ("ethnicity RACE trade_union sexualOrientation", .specialCategory),
    ("apiKey CLIENT_SECRET", .apiKey), ("passwordHash", .passwordHash),
  ])
  func namesInAnyStyle(names: String, kind: Finding.Kind) {
    #expect(names.split(separator: " ").filter { FieldName(String($0)).hint != kind } == [])
  }

  @Test(arguments: [
    "name", "title", "company", "trace", "race_time", "span", "patient_id", "address_id",
    "email_verified",
    "password_changed_at", "has_password", "cvv_result", "spin", "Track", "access_token",
  ])
  func innocentNames(name: String) {
    #expect(FieldName(name).hint == nil && FieldName(name).secret == nil)
  }

  @Test func theHighestFindingWinsAndOwnersAreDifferent() throws {
    #expect(try verdict(#"{"theme": "dark", "diagnosis": null}"#).classification == .consumerGrade)
    #expect(try verdict(#"{"contact": "a@example.org"}"#).classification == .sensitive)
    #expect(
      try verdict(#"{"contact": "a@example.org"}"#, about: .owner).classification == .consumerGrade)
    #expect(
      try verdict(#"{"email": "x", "notes": [{"diagnosis": "flu"}]}"#, about: .owner).classification
        == .highlySensitive)
    #expect(try verdict(#"{"patient": 7, "encounter": 9}"#).classification == .highlySensitive)
    #expect(try verdict(#"{"name": "Ann"}"#, in: "customers").classification == .sensitive)
    #expect(try verdict(#"{"name": "Aspirin"}"#, in: "products").classification == .consumerGrade)
  }

  @Test(arguments: [
    (#"{"password": "hunter2"}"#, true), (#"{"login": {"userPassword": 1234}}"#, true),
    (#"{"password_hash": "hunter2"}"#, true),
    (#"{"card": {"cvv": 123}}"#, true), (#"{"PIN": "0000"}"#, true),
    (#"{"blob": "{\"pwd\":\"x\"}"}"#, true),
    (#"{"password": "5f4dcc3b5aa765d61d8327deb882cf99"}"#, true),
    (#"{"password_hash": "5f4dcc3b5aa765d61d8327deb882cf99"}"#, false),
    (#"{"password": ""}"#, false),
    (#"{"password": "$argon2id$v=19$m=65536,t=3,p=1$c2FsdA$aGFzaA"}"#, false),
    (#"{"pin": 17}"#, false),
  ])
  func prohibited(json: String, isProhibited: Bool) throws {
    #expect(try verdict(json).isProhibited == isProhibited)
  }

  @Test func reasonsNeverHoldTheValue() throws {
    let verdict = try verdict(
      #"{"pay": {"note": "4111111111111111", "ann@example.org": 1, "5555555555554444": 2}}"#)
    #expect(verdict.findings.first?.description == "card-number in pay.note, by value")
    #expect(!"\(verdict)".contains(#/4111|5555|ann@/#))
  }

  @Test func declarationsAndOwnDetectorsRaise() throws {
    struct Mood: Codable, Classified {
      static let classification = Classification.sensitive
      var text: String
    }
    var classifier = Classifier()
    #expect(try classifier.classify(Mood(text: "fine"), about: .owner).classification == .sensitive)
    classifier.detectors.append(
      Detector(Finding.Kind("member", .highlySensitive)) { $0.hasPrefix("MBR-") })
    #expect(
      try classifier.classify(Mood(text: "MBR-1")).findings.map(\.kind.description) == [
        "member", "sensitive",
      ])
  }

  @Test func jsonKeepsOrderAndDigits() throws {
    let text = #"{"b":12345678901234567890.10,"a":["é😀\n",true,null,-0e+1]}"#
    #expect(try JSON(parsing: Array(text.replacing("😀", with: #"\ud83d\ude00"#).utf8)).text == text)
  }

  @Test(arguments: [
    "", "{", "[1,]", "{\"a\":secret}", "01", "1.", "\"\\ud800\"", "\"a\nb\"", "{} {}",
    String(repeating: "[", count: 9_999),
  ])
  func badJSONIsAnErrorWithoutItsText(text: String) {
    let error = failureNow { try JSON(parsing: Array(text.utf8)) }
    #expect(error?.code == .invalidInput && error?.message.contains("secret") == false)
  }
}
