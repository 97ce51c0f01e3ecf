import Foundation
import TestSupport

/// Something that a run found wrong.
struct Violation: Error, CustomStringConvertible {
  let description: String

  init(_ description: String) { self.description = description }
}

/// Where one integer is kept. Only one task changes it, so that task knows what it may hold.
struct Cell: Hashable, Codable, CustomStringConvertible {
  let place: Place
  let key: Int

  var description: String { "\(place.rawValue)[\(key)]" }
}

/// The steps of one process and what they did to the model, in a file that outlives a kill.
final class Journal: Sendable {
  private struct Change: Codable {
    let cell: Cell
    let values: Set<Int?>
  }

  private let file: Monitor<File>

  init(_ path: String) throws { file = Monitor(try File(path, .create)) }

  func note(_ line: String) {
    file.read { file in try! Array((line + "\n").utf8).withUnsafeBytes(file.append) }
  }

  func record(_ cell: Cell, mayHold values: Set<Int?>) {
    note(try! JSONEncoder().encode(Change(cell: cell, values: values)).text)
  }

  /// What each cell may hold, by the journals in `directory`.
  static func replay(in directory: String) throws -> [Cell: Set<Int?>] {
    var cells: [Cell: Set<Int?>] = [:]
    for name in try FileSystem.list(directory) where name.hasPrefix("journal-") {
      // A kill may have cut the last line short, and then what it announces had not begun.
      let lines = try contents("\(directory)/\(name)").split(
        separator: 10, omittingEmptySubsequences: false)
      for line in lines.dropLast() where line.first == UInt8(ascii: "{") {
        let change = try JSONDecoder().decode(Change.self, from: Data(line))
        cells[change.cell] = change.values
      }
    }
    return cells
  }
}

/// The model of one task's data. A cell has one possible value, or several after a call that may or
/// may not have taken effect. Nil is absent, and a negative value is past its retention.
struct Ledger {
  private(set) var cells: [Cell: Set<Int?>]
  private let journal: Journal?

  init(_ cells: [Cell: Set<Int?>] = [:], journal: Journal? = nil) {
    self.cells = cells
    self.journal = journal
  }

  subscript(cell: Cell) -> Set<Int?> {
    get { cells[cell] ?? [nil] }
    set {
      if newValue != self[cell] { journal?.record(cell, mayHold: newValue) }
      cells[cell] = newValue
    }
  }

  /// Throws unless the model allows `found`, which is then the only possible value.
  mutating func observe(_ found: Int?, in cell: Cell) throws {
    let mayBePurged = self[cell].contains { $0 ?? 0 < 0 }
    guard self[cell].contains(found) || found == nil && mayBePurged else {
      throw Violation("\(cell) holds \(found as Any), and the model has \(self[cell]).")
    }
    self[cell] = [found]
  }
}
