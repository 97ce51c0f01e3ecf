/// First in, first out, in amortised constant time.
package struct Queue<Element> {
  private var front: [Element] = []
  private var back: [Element] = []

  package init() {}

  package var count: Int { front.count + back.count }
  package var isEmpty: Bool { count == 0 }

  package mutating func append(_ element: Element) { back.append(element) }

  package mutating func popFirst() -> Element? {
    if front.isEmpty {
      swap(&front, &back)
      front.reverse()
    }
    return front.popLast()
  }

  package mutating func remove(where matches: (Element) -> Bool) -> Element? {
    if let index = front.lastIndex(where: matches) { return front.remove(at: index) }
    return back.firstIndex(where: matches).map { back.remove(at: $0) }
  }
}
