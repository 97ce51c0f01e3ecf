import Coffer
import FoundationEssentials
import Glibc

extension Verb {
  private static let fileClass: Option = Option(
    name: "class", value: "CLASS", choices: Option.defaultClass.choices,
    help: "Its class. Default: that of the file it replaces, or sensitive.")
  private static let protection: Option = Option(
    name: "protection", value: "CLASS", choices: ProtectionClass.allCases.map(\.rawValue),
    help: "When it can be opened.")
  private static let allowKind: Option = Option(
    name: "allow", value: "KIND", isRepeatable: true,
    help: "Turn off one detector, such as card-number.")
  private static let emptying: Option = Option(
    name: "force", help: "Let empty input replace a file that has contents.")
  private static let fileName: [Argument] = [Argument(name: "NAME")]

  static let filePut: Verb = Verb(
    name: "file put", summary: "Store standard input as a protected file.", arguments: fileName,
    options: [fileClass, protection, .retain, .subject, allowKind, emptying],
    details:
      "It replaces a file of that name, but only once the new one is whole. What is not given stays as it was.",
    example:
      "coffer file put scans/17.png --class highly-sensitive --subject patients:17 < scan.png"
  ) { invocation in
    let name = invocation.arguments[0]
    let kept = try invocation.recordOptions()
    let file = try await invocation.withVault { vault in
      let earlier = try await vault.files.info(name)
      let old = invocation.has(fileClass) ? nil : earlier?.compartment
      var options = FileOptions(
        invocation.value(fileClass).flatMap(Classification.init) ?? old?.classification
          ?? .sensitive,
        retention: kept.retention, subject: kept.subject)
      options.protection =
        invocation.value(protection).flatMap(ProtectionClass.init) ?? old?.protection
      options.exceptions = Set(invocation.values(allowKind).map { Finding.Kind($0, nil) })
      if isatty(STDIN_FILENO) == 1 { Console.note("Type the contents, then Ctrl-D.") }
      let input = try standardInput(mayBeEmpty: invocation.has(emptying) || earlier?.size ?? 0 == 0)
      return try await vault.files.put(contentsOf: input, as: name, options: options)
    }
    Console.progress("")
    try invocation.print(
      json: file.json, text: "Stored \(counted(file.size, "byte")) as \(file.compartment).")
  }

  static let fileGet: Verb = Verb(
    name: "file get", summary: "Write a protected file to standard output.", arguments: fileName,
    details: "It exits 1 if there is no such file, and 4 if it is locked.",
    example: "coffer file get scans/17.png > scan.png"
  ) { invocation in
    try await invocation.withVault { vault in
      guard let contents = try await vault.files.contents(of: invocation.arguments[0]) else {
        throw noSuchFile
      }
      let isJSON = invocation.has(.json)
      if isJSON { try Console.write(contents.file.json.text.dropLast() + ",\"hex\":\"") }
      for try await piece in contents {
        if isJSON {
          try Console.write(piece.hex)
        } else {
          try piece.withUnsafeBytes(Console.write(stored:))
        }
      }
      if isJSON { try Console.print("\"}") }
    }
  }

  static let fileList: Verb = Verb(
    name: "file list", summary: "List the protected files.",
    arguments: [Argument(name: "PREFIX", isOptional: true)],
    example: "coffer file list scans/"
  ) { invocation in
    let listing = try await invocation.withVault {
      try await $0.files.list(prefix: invocation.arguments.first ?? "")
    }
    let rows = listing.files.map {
      [
        $0.name, "\($0.size)", "\($0.compartment.classification)", "\($0.compartment.protection)",
        $0.expiry?.formatted(.iso8601) ?? "never",
      ]
    }
    try invocation.print(
      json: JSON(["files": .array(listing.files.map(\.json)), "partial": .bool(listing.isPartial)]),
      text: TextTable(
        header: ["name", "bytes", "class", "protection", "expires"], rows: rows, numeric: [1]
      ).text)
    if listing.isPartial { Console.note("note: This listing is partial: some files are locked.") }
  }

  static let fileDelete: Verb = Verb(
    name: "file delete", summary: "Delete a protected file.", arguments: fileName,
    example: "coffer file delete scans/17.png"
  ) { invocation in
    guard try await invocation.withVault({ try await $0.files.delete(invocation.arguments[0]) })
    else { throw noSuchFile }
    try invocation.print(json: JSON(["deleted": JSON(1)]), text: "Deleted.")
  }

  private static let noSuchFile: CofferError = CofferError(
    .notFound, "The vault has no file of that name.", hint: "See `coffer file list`.")

  private static func standardInput(mayBeEmpty: Bool) throws -> AsyncThrowingStream<Data, any Error>
  {
    let input = try File.standardInput()
    let total = Monitor(0)
    return AsyncThrowingStream {
      // After a short read the input has ended, and a terminal would wait for a second Ctrl-D.
      guard total.read({ $0 % (1 << 20) == 0 }) else { return nil }
      var piece = Data(count: 1 << 20)
      piece.count = try piece.withUnsafeMutableBytes(input.read)
      let sum = total.update { total in
        total += piece.count
        return total
      }
      // The command that was to write it may have failed.
      guard sum > 0 || mayBeEmpty else {
        throw CofferError(
          .invalidInput, "Standard input is empty, so the file was not replaced.",
          hint: "To empty it, use --force.")
      }
      Console.progress("\(sum >> 20) MiB")
      return piece.isEmpty ? nil : piece
    }
  }
}

extension ProtectedFile {
  fileprivate var json: JSON {
    .object(
      [("name", .text(name)), ("bytes", JSON(size))] + compartment.jsonMembers + [
        ("modified", .text(modified.formatted(.iso8601))),
        ("expires", JSON(describing: expiry?.formatted(.iso8601))),
      ])
  }
}
