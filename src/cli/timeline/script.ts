import { rowHeight } from "./style.ts"

/**
 * The page's script, which reads a `Timeline`. It is text so that no compiler or bundler rewrites it, and the browser's types
 * stay out of the library. It makes elements only through `el`, which never parses markup.
 */
export const script: string = String.raw`
const rowHeight = ${rowHeight}
const byId = (id) => document.getElementById(id)
const { title, notices, rows } = JSON.parse(byId("data").textContent)
const tree = byId("tree"), list = byId("rows"), details = byId("details")

const el = (tag, className, ...children) => {
  const element = document.createElement(tag)
  if (className) element.className = className
  element.append(...children)
  return element
}
const fact = (name, value) => el("div", "", el("dt", "", name), el("dd", "", value.toLocaleString("en")))
const units = [[86400000, "d"], [3600000, "h"], [60000, "min"], [1000, "s"], [1, "ms"]]
const unitOf = (ms) => units.find(([size]) => ms >= size) ?? units.at(-1)
const duration = (ms, [size, name] = unitOf(ms), digits = 2) => Number((ms / size).toFixed(digits)) + " " + name
const count = (row, kind) => row.marks.filter((mark) => mark.kind === kind).length
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0)
const isProblem = (row) => row.state !== "done" || count(row, "retry") > 0
const isParent = (index) => rows[index + 1]?.parent === index

const run = {
  start: rows.reduce((first, row) => Math.min(first, row.start), Infinity),
  end: rows.reduce((last, row) => Math.max(last, row.end), -Infinity)
}
const folded = new Set()
let view = run, shown = [], selected = 0

const percent = (ms) => (ms / Math.max(view.end - view.start, 1)) * 100
const place = (className, from, to) => {
  const element = el("span", className)
  const left = percent(from - view.start)
  element.style.left = left > 100 ? "200%" : "min(" + Math.max(left, -5) + "%, 100% - 3px)"
  if (to !== undefined) element.style.width = Math.max(Math.min(percent(to - view.start), 105) - Math.max(left, -5), 0) + "%"
  return element
}

const drawAxis = () => {
  const span = Math.max(view.end - view.start, 1), unit = unitOf(span), width = byId("ticks").clientWidth
  const least = Math.max(span / Math.max(width / 70, 1), 1) / unit[0]
  const power = 10 ** Math.floor(Math.log10(least))
  const step = [1, 2, 5, 10].find((factor) => factor * power >= least) * power * unit[0]
  const ticks = []
  for (let at = 0; (at / span) * width < width - 40; at += step) {
    const tick = el("span", "", (view === run ? "" : "+") + duration(at, unit, 3))
    tick.style.left = percent(at) + "%"
    ticks.push(tick)
  }
  byId("ticks").replaceChildren(...ticks)
  list.style.setProperty("--tick", percent(step) + "%")
}

const drawTrack = (row) => {
  const track = el("div", "track", place("bar", row.start, row.end))
  // Marks that would cover each other are drawn once.
  const spotOf = (mark) => mark.kind + Math.round(percent(mark.at - view.start) * 2)
  const marks = row.marks.filter((mark) => mark.kind !== "progress" && mark.at <= view.end && (mark.kind === "wait" || mark.at >= view.start))
  for (const mark of new Map(marks.map((mark) => [spotOf(mark), mark])).values())
    track.append(place(mark.kind, mark.at, mark.kind === "wait" ? (mark.until ?? run.end) : undefined))
  return track
}

const drawRow = (at) => {
  const index = shown[at], row = rows[index], retries = count(row, "retry")
  const name = el("span", "name", el("span", "fold"), el("i"), el("bdi", "label", row.label))
  name.style.setProperty("--level", row.level)
  name.title = row.label
  if (row.state !== "done") name.append(el("span", "badge " + row.state, row.state))
  if (retries > 0) name.append(el("span", "badge", retries + (retries === 1 ? " retry" : " retries")))
  if (count(row, "wait") > 0 && row.state !== "waiting") name.append(el("span", "badge", "waited"))
  const time = el("span", "time", duration(row.end - row.start))
  const line = el("div", "line row " + row.kind + " " + row.state, name, time, drawTrack(row))
  line.style.top = at * rowHeight + "px"
  line.dataset.index = index
  return Object.assign(line, {
    id: "row-" + index,
    role: "treeitem",
    ariaLevel: row.level,
    ariaPosInSet: row.position,
    ariaSetSize: row.siblings,
    ariaSelected: index === selected,
    ariaExpanded: isParent(index) ? !folded.has(index) : null
  })
}

// The selected row is drawn even out of view, since a screen reader's focus rests on it.
const drawRows = () => {
  const first = Math.max(Math.floor(tree.scrollTop / rowHeight) - 10, 0)
  const last = Math.min(Math.ceil((tree.scrollTop + tree.clientHeight) / rowHeight) + 10, shown.length)
  const wanted = new Set([shown.indexOf(selected)])
  for (let at = first; at < last; at++) wanted.add(at)
  list.replaceChildren(...[...wanted].sort((a, b) => a - b).map(drawRow))
  tree.setAttribute("aria-activedescendant", "row-" + selected)
}

const layOut = () => {
  shown = []
  let foldedLevel = Infinity
  rows.forEach((row, index) => {
    if (row.level > foldedLevel) return
    foldedLevel = folded.has(index) ? row.level : Infinity
    shown.push(index)
  })
  list.style.height = shown.length * rowHeight + "px"
}

const outcome = ({ answer }) =>
  answer === true ? "approved" : answer === false ? "denied" : typeof answer === "string" ? "answered " + JSON.stringify(answer) : "no answer"
const describe = (mark, row) =>
  "+" + duration(mark.at - row.start) + " " +
  (mark.kind === "wait" ? "asked" : mark.kind) + ": " + mark.text +
  (mark.until === undefined ? "" : " (" + outcome(mark) + " after " + duration(mark.until - mark.at) + ")")

const drawDetails = () => {
  const row = rows[selected]
  const facts = el("dl", "", fact("State", row.state), fact("Began at", duration(row.start - run.start)), fact("Took", duration(row.end - row.start)))
  if (row.kind !== "tool" || row.inputTokens + row.outputTokens > 0)
    facts.append(fact("Tokens in", row.inputTokens), fact("Tokens out", row.outputTokens))
  const texts = [
    [row.kind === "model" && row.position > 1 ? "Input since the last step" : "Input", row.input],
    ["Along the way", row.marks.map((mark) => describe(mark, row)).join("\n")],
    ["Reasoning", row.reasoning],
    [row.state === "failed" && row.kind !== "model" ? "Error" : "Output", row.output]
  ]
  details.replaceChildren(
    el("h2", row.kind + " " + row.state, el("i"), row.label),
    facts,
    ...texts.filter(([, text]) => text !== "").flatMap(([name, text]) => [el("h3", "", name), el("pre", "", text)])
  )
  details.scrollTop = 0
}

const select = (index) => {
  if (rows[index] === undefined) return
  selected = index
  for (let above = rows[index].parent; above >= 0; above = rows[above].parent) folded.delete(above)
  layOut()
  const top = shown.indexOf(index) * rowHeight
  tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + rowHeight - tree.clientHeight))
  drawRows()
  drawDetails()
}
const toggle = (index) => {
  if (!folded.delete(index) && isParent(index)) folded.add(index)
  select(index)
}
const move = (by) => select(shown[Math.max(0, Math.min(shown.indexOf(selected) + by, shown.length - 1))])
const nextProblem = () => {
  const next = rows.findIndex((row, index) => index > selected && isProblem(row))
  select(next >= 0 ? next : rows.findIndex(isProblem))
}
const zoom = () => {
  view = view === run ? rows[selected] : run
  byId("zoom").ariaPressed = view !== run
  drawAxis()
  drawRows()
}

const keys = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(Math.floor(tree.clientHeight / rowHeight)),
  PageUp: () => move(-Math.floor(tree.clientHeight / rowHeight)),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowRight: () => (folded.has(selected) ? toggle(selected) : isParent(selected) && move(1)),
  ArrowLeft: () => (isParent(selected) && !folded.has(selected) ? toggle(selected) : select(rows[selected].parent)),
  Enter: () => details.focus(),
  n: nextProblem,
  z: zoom
}
tree.addEventListener("keydown", (event) => {
  if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return
  event.preventDefault()
  keys[event.key]()
})
details.addEventListener("keydown", (event) => event.key === "Escape" && tree.focus())
tree.addEventListener("click", ({ target }) => {
  const line = target.closest(".row")
  if (line) (target.matches(".fold") ? toggle : select)(Number(line.dataset.index))
})
tree.addEventListener("scroll", drawRows)
byId("next").addEventListener("click", nextProblem)
byId("zoom").addEventListener("click", zoom)

const roots = rows.filter((row) => row.parent < 0)
document.title = byId("title").textContent = title
byId("notices").replaceChildren(...notices.map((notice) => el("p", "", notice)))
byId("next").disabled = !rows.some(isProblem)
byId("summary").append(
  fact("Took", duration(run.end - run.start)),
  fact("Calls", rows.length),
  fact("Tokens", sum(roots, (row) => row.inputTokens + row.outputTokens)),
  fact("Failed", sum(rows, (row) => row.state === "failed")),
  fact("Retries", sum(rows, (row) => count(row, "retry"))),
  fact("Waits", sum(rows, (row) => count(row, "wait")))
)
drawAxis()
select(0)
tree.focus()
new ResizeObserver(() => {
  drawAxis()
  drawRows()
}).observe(tree)
`
