/// First in, first out, in amortised constant time.
@usableFromInline package struct Queue<Element> {
  @usableFromInline var front: [Element] = []
  @usableFromInline var back: [Element] = []

  @inlinable package init() {}

  @inlinable package var count: Int { front.count + back.count }
  @inlinable package var isEmpty: Bool { count == 0 }

  @inlinable package mutating func append(_ element: Element) { back.append(element) }

  @inlinable package mutating func popFirst() -> Element? {
    if isEmpty { return nil }
    if front.isEmpty {
      swap(&front, &back)
      front.reverse()
    }
    return front.removeLast()
  }

  package mutating func remove(where matches: (Element) -> Bool) -> Element? {
    if let index = front.lastIndex(where: matches) { return front.remove(at: index) }
    return back.firstIndex(where: matches).map { back.remove(at: $0) }
  }
}
