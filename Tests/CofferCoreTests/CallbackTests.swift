import CofferCore
import Synchronization
import Testing

struct CallbackTests {
  final class Note: @unchecked Sendable {
    var text = ""
  }

  /// A relaxed flag orders nothing, so Thread Sanitizer has only the callback to go by.
  @Test(arguments: [true, false])
  func theTaskSeesWhatTheThreadWrote(finishesFirst: Bool) async {
    let didFinish = Atomic(false)
    let didRead = Atomic(false)
    let aside = Note()
    let result: Note = await awaitCallback { finish in
      WorkerPool().submit {
        if !finishesFirst { pause(for: .milliseconds(50)) }
        let note = Note()
        (note.text, aside.text) = ("handed over", "left aside")
        finish(note)
        didFinish.store(true, ordering: .relaxed)
        while !didRead.load(ordering: .relaxed) { pause(for: .milliseconds(1)) }
      }
      while finishesFirst, !didFinish.load(ordering: .relaxed) { pause(for: .milliseconds(1)) }
    }
    #expect(result.text == "handed over")
    #expect(aside.text == "left aside")
    didRead.store(true, ordering: .relaxed)
  }

  @Test func aCallbackThatIsKeptDoesNotKeepTheValue() async {
    var kept: (@Sendable (Note) -> Void)?
    weak let note: Note? = await awaitCallback { (finish: @escaping @Sendable (Note) -> Void) in
      kept = finish
      finish(Note())
    }
    withExtendedLifetime(kept) { #expect(note == nil) }
  }
}
