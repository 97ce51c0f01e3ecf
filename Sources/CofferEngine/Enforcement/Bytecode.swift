import CofferSQL

/// What each part of a compiled statement reads and writes, from SQLite's `EXPLAIN`.
///
/// The authorizer alone is not enough: it reports no read for `INSERT INTO a SELECT * FROM b`, nor
/// for the columns of a `NATURAL JOIN`.
struct Bytecode {
  /// A table or an index.
  struct Tree: Hashable {
    let file: Int
    let rootPage: Int
  }

  /// The statement itself, a trigger's `WHEN`, or one statement in a trigger.
  struct Step {
    /// By position in the tree; nil for all of them.
    var reads: [(tree: Tree, columns: Range<Int>?)] = []
    var writes: Set<Tree> = []
    /// The offsets of the `OLD` and `NEW` values that it reads.
    var parameters: Set<Int> = []
    var readsVirtualTable: Bool = false
    var writesVirtualTable: Bool = false
  }

  struct Program {
    /// Nil for the statement itself, which comes first, and for a foreign key's action.
    let trigger: Name?
    /// In a trigger, the first is its `WHEN`.
    var steps: [Step] = [Step()]
  }

  private static let seeks: Set<String> = [
    "SeekGE", "SeekGT", "SeekLE", "SeekLT", "IdxGE", "IdxGT", "IdxLE", "IdxLT", "Found", "NotFound",
    "NoConflict", "IfNoHope",
  ]

  private(set) var programs: [Program] = []

  init(_ sql: String, on connection: Connection) throws {
    let explained = try connection.prepare("EXPLAIN " + sql)
    let listing = try explained.rows(Array(repeating: .null, count: explained.parameterCount)).map(
      Instruction.init)
    let starts = listing.indices.filter { listing[$0].address == 0 }
    for (start, end) in zip(starts, starts.dropFirst() + [listing.count]) {
      programs.append(Self.program(listing[start..<end], isTopLevel: start == 0))
    }
  }

  private struct Instruction {
    let address: Int
    let opcode: String
    let p1: Int, p2: Int, p3: Int, p5: Int
    let p4: String

    init(_ row: Row) throws {
      address = try row.decode("addr")
      opcode = try row.decode("opcode")
      p4 = try row.decode("p4") as String? ?? ""
      p1 = try row.decode("p1")
      p2 = try row.decode("p2")
      p3 = try row.decode("p3")
      p5 = try row.decode("p5")
    }
  }

  private static func program(_ code: ArraySlice<Instruction>, isTopLevel: Bool) -> Program {
    // A cursor may be opened at a later address than its first use. With the flag 16, the root
    // page is in a register, since the table is being made.
    var trees: [Int: Tree] = [:]
    for line in code
    where ["OpenRead", "OpenWrite", "ReopenIdx"].contains(line.opcode) && line.p5 & 16 == 0 {
      trees[line.p1] = Tree(file: line.p3, rootPage: line.p2)
    }
    let label = code.first?.p4 ?? ""
    let marker = "-- TRIGGER "
    let isTrigger = !isTopLevel && label.hasPrefix(marker)
    var program = Program(trigger: isTrigger ? Name(String(label.dropFirst(marker.count))) : nil)
    for line in code {
      if line.opcode == "Trace", isTrigger { program.steps.append(Step()) }
      note(
        line, tree: trees[line.opcode == "RowCell" ? line.p2 : line.p1],
        in: &program.steps[program.steps.count - 1])
    }
    return program
  }

  private static func note(_ line: Instruction, tree: Tree?, in step: inout Step) {
    switch (line.opcode, tree) {
    case ("Param", _): step.parameters.insert(line.p1)
    case ("VFilter", _): step.readsVirtualTable = true
    // With one argument it is a delete.
    case ("VUpdate", _) where line.p2 > 1: step.writesVirtualTable = true
    case ("Column", let tree?): step.reads.append((tree, line.p2..<line.p2 + 1))
    case ("IsType", let tree?): step.reads.append((tree, line.p3..<line.p3 + 1))
    case ("RowData", let tree?), ("RowCell", let tree?): step.reads.append((tree, nil))
    case ("Insert", let tree?), ("IdxInsert", let tree?): step.writes.insert(tree)
    case (let opcode, let tree?) where seeks.contains(opcode):
      step.reads.append((tree, Int(line.p4).flatMap { $0 > 0 ? 0..<$0 : nil }))
    default: break
    }
  }
}
