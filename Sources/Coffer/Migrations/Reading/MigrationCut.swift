/// Finds the comment at which a file's down part begins.
///
/// Each comment that reads as the start of one is either the cut, or gets the file refused: else its
/// statements would run upward.
struct MigrationCut {
  /// Which markers may cut a file.
  enum Markers {
    case any
    /// For a Flyway file, and one that has a down file.
    case own
    /// For a file that is nothing but an up part.
    case none
  }

  private typealias Marked = (comment: MigrationOutline.Comment, marker: MigrationMarker)

  private static let choiceHint: String =
    "If it is one, write -- migrate:down instead. If not, reword the comment."

  /// Nil if the whole file is the up part.
  private(set) var comment: MigrationOutline.Comment?
  /// Why it cannot be told what the up part is.
  private(set) var doubt: CofferError?
  /// In a down file, an up marker would have what is under it run downward.
  private(set) var upMarkerInDownFile: CofferError?
  /// Whether its up marker is goose's.
  private(set) var isGoose: Bool = false

  private let outline: MigrationOutline
  private let path: String

  /// Throws if one of Coffer's own markers is misspelt or misplaced.
  init(_ outline: MigrationOutline, markers: Markers, path: String) throws {
    self.outline = outline
    self.path = path
    let marked = outline.comments.indices.compactMap(marked(at:))
    let downs = marked.filter { $0.marker.direction == .down }
    let own = downs.first { $0.marker.strength == .own }
    let other = downs.first { $0.marker.strength >= .word }
    comment = (markers == .none ? nil : markers == .own ? own : own ?? other)?.comment
    if markers != .none { try checkOwnMarkers(among: marked) }
    upMarkerInDownFile = marked.first { $0.marker.direction == .up && $0.marker.strength >= .tool }
      .map {
        failure($0.comment, "A down file cannot have an up marker.")
      }

    let end = comment?.range.lowerBound ?? .max
    let above = downs.filter { $0.comment.range.lowerBound < end }
    doubt = doubt(about: above, isWhollyUp: markers == .none)
    if doubt == nil, own == nil, markers == .any, let other {
      doubt = doubt(aboutOrderOf: marked, cutAt: other.comment) ?? doubt(aboutCutAt: other)
    }
  }

  // MARK: Reading comments

  private func marked(at index: Int) -> Marked? {
    let comment = outline.comments[index]
    if let own = MigrationMarker.runInternal(comment.text) {
      if outline.isEnclosed(comment) { return nil }
      let isProse = MigrationMarker.isOwnOnlyAtFirst(comment.text)
      return (
        comment, isProse ? MigrationMarker(direction: own.direction, strength: .heading) : own
      )
    }
    let lines = comment.text.split(separator: "\n").filter { $0.contains(where: \.isLetter) }
    let found = lines.compactMap { MigrationMarker.other(String($0)) }
    guard let marker = found.max(by: { $0.strength < $1.strength }),
      marker.strength == .tool ? !outline.isEnclosed(comment) : !comment.isInsideStatement
    else { return nil }
    let strength = min(marker.strength, strongest(at: index, lines: lines, as: marker))
    return (comment, MigrationMarker(direction: marker.direction, strength: strength))
  }

  /// The most that a comment can be, given what is around it.
  private func strongest(at index: Int, lines: [Substring], as marker: MigrationMarker)
    -> MigrationMarker.Strength
  {
    let comment = outline.comments[index]
    if marker.strength == .tool, lines.count == 1 { return .tool }
    let below = outline.comments[(index + 1)...].prefix(20).prefix {
      $0.position == comment.position
    }
    let isOverDisabledSQL = (lines.dropFirst().map(String.init) + below.map(\.text)).contains {
      SQLText(String($0.drop { !$0.isLetter })).startsStatement && $0.contains(";")
    }
    let endsParagraph =
      outline.comments[..<index].last.map {
        $0.line == comment.line - 1 && $0.startsLine && $0.text.contains(where: \.isLetter)
      } == true && comment.text.first(where: \.isLetter)?.isLowercase == true
    if isOverDisabledSQL || endsParagraph || !comment.startsLine { return .heading }
    return lines.count > 1 ? .title : .word
  }

  // MARK: Judging them

  private mutating func checkOwnMarkers(among marked: [Marked]) throws {
    if let misspelt = outline.comments.first(where: {
      MigrationMarker.isMisspelt($0.text) && !outline.isEnclosed($0)
    }) {
      throw failure(misspelt, "This is nearly a marker.", "Write -- migrate:up or -- migrate:down.")
    }
    let ownDown = marked.first { $0.marker.direction == .down && $0.marker.strength == .own }
    for (up, marker) in marked where marker.direction == .up && marker.strength == .own {
      guard up.position == 0, up.range.lowerBound < ownDown?.comment.range.lowerBound ?? .max else {
        throw failure(
          up, "The up marker must come before every statement, and before the down marker.")
      }
      isGoose = up.text.folded.contains("goose")
    }
  }

  /// `candidates` are in the up part.
  private func doubt(about candidates: [Marked], isWhollyUp: Bool) -> CofferError? {
    let changesets = outline.changesetPositions
    let candidates = candidates.filter {
      outline.hasWork(below: $0.comment) && !changesets.contains($0.comment.position)
    }
    guard !candidates.isEmpty else { return nil }
    let reversals = Reversals(outline.statements)
    // Where the file's name or a later marker says what the up part is, a comment has less weight.
    let isSettled = isWhollyUp || comment?.position ?? 0 > 0
    let found = candidates.first { comment, marker in
      let position = comment.position
      let takesAway = reversals.takesAway(at: position)
      switch marker.strength {
      case .mention: return !isWhollyUp && reversals.dropsWhatWasMade(at: position)
      case .heading where isWhollyUp: return false
      case .heading where isSettled: return reversals.dropsWhatWasMade(at: position)
      case .heading:
        // At the top, "Revert the last migration" describes the file.
        let mayBeFirst = comment.text.folded.drop { !$0.isLetter }.hasPrefix("down")
        return takesAway && (position > 0 || mayBeFirst) || reversals.isMirrored(at: position)
      case .title, .word, .tool:
        return !isSettled || takesAway || !isWhollyUp && reversals.isMirrored(at: position)
      case .own: return takesAway || comment.text.contains { ":+".contains($0) }
      }
    }
    return found.map {
      failure(
        $0.comment,
        "This comment reads as the start of a down part, and what is under it would run upward.",
        isWhollyUp
          ? "Move the down part to the down file. If there is none, reword the comment."
          : Self.choiceHint)
    }
  }

  /// A lone `-- down` may as well label a row, so it cuts off only what can undo something.
  private func doubt(aboutCutAt cut: Marked) -> CofferError? {
    let position = cut.comment.position
    guard cut.marker.strength == .word, position < outline.statements.count else { return nil }
    let reversals = Reversals(outline.statements)
    if reversals.takesAway(at: position) || reversals.isMirrored(at: position) { return nil }
    return failure(
      cut.comment,
      "This comment reads as the start of a down part, but what is under it undoes nothing.",
      Self.choiceHint)
  }

  /// With another tool's marker, a file of several parts would lose all but the first.
  private func doubt(aboutOrderOf marked: [Marked], cutAt cut: MigrationOutline.Comment)
    -> CofferError?
  {
    let found = marked.first { other, marker in
      let isBelow = other.range.lowerBound > cut.range.lowerBound
      return marker.direction == .up
        ? isBelow || marker.strength == .tool && other.position > 0
        : isBelow && marker.strength >= .word && other.position > cut.position
    }
    return found.map {
      failure(
        $0.comment, "This marker is out of place.",
        "A file has one up part, and then one down part.")
    }
  }

  private func failure(
    _ comment: MigrationOutline.Comment, _ message: String, _ hint: String? = nil
  )
    -> CofferError
  {
    CofferError(.invalidInput, message, hint: hint).at("\(path):\(comment.line)")
  }
}
