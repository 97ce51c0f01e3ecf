import FoundationEssentials

extension Inventory {
  /// One self-contained page, with no script and no link to anywhere.
  public var html: String {
    let notes = warnings + items.flatMap { item in item.warnings.map { "\(item.name): \($0)" } }
    let tables = items.count { !$0.isCollection }
    let collections = Set(items.filter(\.isCollection).map(\.name)).count
    return """
      <!DOCTYPE html>
      <html lang="en">
      <head>
      <meta charset="utf-8">
      <meta name="viewport" content="width=device-width, initial-scale=1">
      <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
      <title>Data inventory</title>
      <style>
      \(Self.style)
      </style>
      </head>
      <body>
      <h1>Data inventory</h1>
      <p class="muted">\(counted(tables, "table")) and \(counted(collections, "collection")), \
      as of \(time.formatted(.iso8601)). It shows names and counts, and no stored value.</p>
      \(notes.isEmpty ? "" : "<h2>Warnings</h2>\n<ul class=\"warnings\">\(notes.map { "<li>\($0.escaped)</li>" }.joined())</ul>")
      <h2>Compartments, and when they are open</h2>
      <p class="muted">Each box is one encrypted file with a key of its own.</p>
      <div class="scroll">\(map)</div>
      <h2>Tables and collections</h2>
      <div class="scroll">\(list)</div>
      </body>
      </html>

      """
  }

  private var map: String {
    let classes = Classification.allCases.reversed()
    let states = [LockState.beforeFirstUnlock, .unlocked, .locked]
    let rows = Set(items.map(\.compartment.protection)).sorted(by: >).map { protection in
      let boxes = classes.map { classification in
        let inside = items.filter { $0.compartment == Compartment(classification, protection) }
        let names = inside.map { "<li>\($0.label)</li>" }.joined()
        return inside.isEmpty
          ? "<td></td>" : "<td><ul class=\"box \(classification)\">\(names)</ul></td>"
      }
      let openness = states.map { state in
        let word = state.opens(protection) ? "open" : "closed"
        return "<td class=\"state\"><span class=\"\(word)\">\(word)</span></td>"
      }
      return "<tr><th scope=\"row\">\(protection)</th>\((boxes + openness).joined())</tr>"
    }
    let headings =
      ["Protection"] + classes.map(\.description) + ["Before first unlock", "Unlocked", "Locked"]
    return Self.table("map", headings: headings, rows: rows)
  }

  private var list: String {
    let rows = items.map { item in
      let classification = item.compartment.classification
      return """
        <tr><th scope="row">\(item.label)</th><td><span class="tag \(classification)">\(classification)</span></td>\
        <td>\(item.compartment.protection)</td><td>\((item.retention ?? "not stated").escaped)</td>\
        <td class="number">\(item.rowCount.map(String.init) ?? "closed")</td>\
        <td>\(item.subjects.joined(separator: ", ").escaped)</td>\
        <td>\(item.exceptions.map(\.escaped).joined(separator: "<br>"))</td></tr>
        """
    }
    return Self.table(
      "list",
      headings: ["Name", "Class", "Protection", "Retention", "Rows", "Subject", "Exceptions"],
      rows: rows)
  }

  private static func table(_ name: String, headings: [String], rows: [String]) -> String {
    """
    <table class="\(name)">
    <thead><tr>\(headings.map { "<th scope=\"col\">\($0)</th>" }.joined())</tr></thead>
    <tbody>
    \(rows.joined(separator: "\n"))
    </tbody>
    </table>
    """
  }

  private static let style: String = """
    :root { color-scheme: light dark; --line: #8884; }
    body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
    h1 { margin-bottom: 0; } h2 { margin: 2rem 0 .4rem; font-size: 1.15rem; }
    .muted { opacity: .7; margin-top: .2rem; } .scroll { overflow-x: auto; }
    table { border-collapse: collapse; width: 100%; min-width: 52rem; }
    th, td { padding: .45rem .6rem; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line); }
    thead th { font-size: .85rem; opacity: .75; } bdi { overflow-wrap: anywhere; }
    .map th[scope=row], .tag { white-space: nowrap; } .map td:not(.state) { width: 19%; }
    .number, .list thead th:nth-child(5) { text-align: right; font-variant-numeric: tabular-nums; }
    .highly-sensitive { --tint: 205 45 45; } .sensitive { --tint: 200 130 0; } .consumer-grade { --tint: 40 115 200; }
    .box, .tag { background: rgb(var(--tint) / .13); border: 1px solid rgb(var(--tint) / .7); border-radius: 6px; }
    .box { list-style: none; margin: 0; padding: .4rem .6rem; } .tag { padding: .05rem .45rem; }
    .open, .closed { display: inline-block; padding: .05rem .55rem; border-radius: 1rem; border: 1px solid; }
    .open { border-color: #2a8a4a; background: #2a8a4a22; } .closed { border-color: #555; background: #555; color: #fff; }
    .warnings { border-left: 4px solid rgb(200 130 0); padding-left: 1.6rem; overflow-wrap: anywhere; }
    """
}

extension Inventory.Item {
  fileprivate var label: String {
    "<bdi>\(name.escaped)</bdi>\(isCollection ? " <small>(records)</small>" : "")"
  }
}

extension String {
  fileprivate var escaped: String {
    unicodeScalars.map { "&<>\"'".unicodeScalars.contains($0) ? "&#\($0.value);" : String($0) }
      .joined()
  }
}
