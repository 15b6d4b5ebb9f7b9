/**
 * The timeline as one HTML file. The markup is constant: all of a run's text is in one JSON block, which the script shows
 * as text nodes. The policy admits that script and that style by their hashes, and nothing else.
 */
import { createHash } from "node:crypto"
import type { Mark, Node } from "./callTree.ts"

/** Times are milliseconds since the epoch. */
export interface Row extends Omit<Node, "key" | "parent" | "children" | "agents" | "state" | "marks" | "waits"> {
  /** Which of the file's runs it belongs to, counted from 1. */
  readonly run: number
  readonly state: Exclude<Node["state"], "running"> | "unfinished"
  readonly marks: ReadonlyArray<Mark>
  /** The index of the caller's row, or -1. */
  readonly parent: number
  /** `level` and `position` count from 1, as ARIA's do. */
  readonly level: number
  readonly position: number
  readonly siblings: number
}

export interface Timeline {
  readonly title: string
  readonly notices: ReadonlyArray<string>
  readonly rows: ReadonlyArray<Row>
}

/** The page draws only the rows in view, so the script and the style must agree on this. */
const rowHeight = 26

/** The page's style sheet. */
const style: string = `
:root {
  color-scheme: light dark;
  --page: light-dark(#fff, #12151c);
  --panel: light-dark(#f7f8fa, #191d26);
  --rule: light-dark(#e3e6ec, #2a303d);
  --text: light-dark(#1b2130, #e5e9f0);
  --faint: light-dark(#5c6577, #9aa4b6);
  --chosen: light-dark(#e9edff, #232b47);
  --agent: light-dark(#5560dd, #8d97fa);
  --model: light-dark(#2d93cf, #5cb6ea);
  --tool: light-dark(#17977a, #41c4a3);
  --compaction: light-dark(#9a4fc4, #cf94f0);
  --bad: light-dark(#c92a3d, #ff7b88);
  --warn: light-dark(#9a5b00, #f2b84b);
  --amber: #f0ad2e;
}
* { box-sizing: border-box; margin: 0 }
body { height: 100vh; display: flex; flex-direction: column; background: var(--page); color: var(--text);
  font: 13px/1.45 system-ui, "Liberation Sans", sans-serif; font-variant-numeric: tabular-nums }
:focus-visible { outline: 2px solid var(--agent); outline-offset: -2px }
.agent { --ink: var(--agent) } .model { --ink: var(--model) } .tool { --ink: var(--tool) } .compaction { --ink: var(--compaction) }
.failed { --ink: var(--bad) } .cancelled { --ink: var(--faint) }

header, footer { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 8px; padding: 10px 16px }
header { border-bottom: 1px solid var(--rule) }
h1 { font-size: 16px; margin-right: 20px; max-width: 100%; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
dl { display: flex; flex-wrap: wrap; gap: 6px 22px }
dt, h3, #axis, #found, footer { color: var(--faint); font-size: 11px }
dd { font-weight: 600 }
#details dl { display: grid; grid-template-columns: repeat(3, auto) }
#summary { flex: 1 1 auto }
button, input { font: inherit; color: inherit; background: var(--panel); border: 1px solid var(--rule); border-radius: 6px; padding: 4px 10px }
button { cursor: pointer }
input { width: 150px; background: var(--page) }
mark { color: inherit; background: #f0ad2e66; border-radius: 2px }
button[aria-pressed=true] { background: var(--chosen); border-color: var(--agent) }
button:disabled { opacity: .5; cursor: default }
#notices { flex: none; max-height: 20vh; overflow: auto; overflow-wrap: anywhere }
#notices p { padding: 6px 16px; color: var(--warn); background: #f0ad2e22 }
#notices .failed { color: var(--bad); background: #c92a3d18 }
footer { justify-content: space-between; padding-block: 7px; border-top: 1px solid var(--rule) }
kbd { font: inherit; border: 1px solid var(--rule); border-radius: 4px; padding: 0 4px; margin-left: 8px }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px }
i { display: inline-block; flex: none; width: 8px; height: 8px; margin-right: 6px; border-radius: 2px; background: var(--ink) }

main { flex: 1; min-height: 0; display: grid; grid-template: minmax(0, 1fr) / minmax(0, 1fr) clamp(260px, 26%, 520px) }
#chart { display: flex; flex-direction: column }
#axis, #tree { scrollbar-gutter: stable; scrollbar-width: thin }
#axis { flex: none; overflow: hidden; border-bottom: 1px solid var(--rule) }
#axis > :first-child { padding-left: 16px }
#ticks span { position: absolute; bottom: 0; padding: 0 0 4px 4px; border-left: 1px solid var(--rule); white-space: nowrap }
#tree { flex: 1; overflow: hidden auto; outline: none }
#rows { position: relative }
.line { display: grid; grid-template-columns: clamp(150px, 36%, 420px) 76px minmax(0, 1fr); align-items: center; height: ${rowHeight}px; padding-right: 12px }
.row { position: absolute; inset-inline: 0; cursor: pointer }
.row.first { box-shadow: 0 -1px var(--faint) }
.row.unmatched > * { opacity: .55 }
.row:hover { background: var(--panel) }
.row[aria-selected=true] { background: var(--chosen) }
#tree:focus-visible .row[aria-selected=true] { outline: 2px solid var(--agent); outline-offset: -2px }
.name { display: flex; align-items: center; white-space: nowrap; overflow: hidden; padding-left: min(var(--level) * 14px - 8px, 45%) }
.label { overflow: hidden; text-overflow: ellipsis; min-width: 3ch }
.agent .label { font-weight: 600 } .model .label { color: var(--faint) }
.fold { flex: none; width: 20px; height: ${rowHeight}px; display: grid; place-items: center }
[aria-expanded] .fold::before { content: ""; width: 6px; height: 6px; border: solid var(--faint); border-width: 0 1.5px 1.5px 0; rotate: 45deg }
[aria-expanded=false] .fold::before { rotate: -45deg }
.badge { margin-left: 6px; padding: 0 6px; border-radius: 8px; font-size: 11px; color: var(--warn); background: color-mix(in srgb, currentColor 12%, transparent) }
.badge.run { color: var(--faint) }
.badge.failed, .badge.cancelled { color: var(--ink) }
.time { text-align: right; padding-right: 12px; color: var(--faint); font-size: 11px; white-space: nowrap }
.track { position: relative; height: 100%; overflow: hidden }
.row .track { background: linear-gradient(90deg, var(--rule) 1px, transparent 0) 0 0 / var(--tick) 100% }
.row .track > * { position: absolute; top: 7px; height: 12px; min-width: 3px; border-radius: 3px }
.bar { background: var(--ink) }
.unfinished .bar { background: linear-gradient(90deg, var(--ink), color-mix(in srgb, var(--ink) 20%, transparent)) }
.wait { background: repeating-linear-gradient(135deg, var(--amber) 0 3px, light-dark(#fdf0d3, #4b3a17) 3px 6px) }
.queue { background: repeating-linear-gradient(90deg, var(--faint) 0 2px, transparent 2px 4px) center / 100% 2px no-repeat }
.handoff { background: var(--text) }
i.handoff, .row .track > .handoff { width: 3px; border-radius: 1px }
.row .track > .handoff { top: 4px; height: 18px }
.retry { background: var(--amber); rotate: 45deg }
.row .track > .retry { width: 12px; margin-left: -6px; border: 2px solid var(--page) }

#details { overflow: auto; padding: 14px 16px; background: var(--panel); border-left: 1px solid var(--rule); overflow-wrap: anywhere }
h2 { font-size: 15px; margin-bottom: 10px }
h2 i { vertical-align: 1px }
h3 { margin: 14px 0 4px; font-weight: 400 }
pre { padding: 8px 10px; max-height: 45vh; overflow: auto; white-space: pre-wrap; background: var(--page); border: 1px solid var(--rule); border-radius: 6px;
  font: 12px/1.5 ui-monospace, "Liberation Mono", monospace; unicode-bidi: plaintext }
@media (max-width: 760px) {
  main { grid-template: minmax(0, 3fr) minmax(0, 2fr) / minmax(0, 1fr) }
  #details { border-left: 0; border-top: 1px solid var(--rule) }
  .line { grid-template-columns: 48% 60px minmax(0, 1fr) }
  footer > :last-child { display: none }
}
@media (forced-colors: active) { .track > *, i { forced-color-adjust: none } }
`

/**
 * The page's script, which reads a `Timeline`. It is text so that no compiler or bundler rewrites it, and the browser's types
 * stay out of the library. It makes elements only through `el`, which never parses markup.
 */
const script: string = String.raw`
const rowHeight = ${rowHeight}
const byId = (id) => document.getElementById(id)
const { title, notices, rows } = JSON.parse(byId("data").textContent)
const tree = byId("tree"), list = byId("rows"), details = byId("details"), search = byId("search")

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
const money = (cost) => cost.toLocaleString("en", cost < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 })
const took = (row) => row.end - row.start - row.queuedMs
const count = (row, kind) => row.marks.filter((mark) => mark.kind === kind).length
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0)
const isProblem = (row) => row.state !== "done" || count(row, "retry") > 0
const isParent = (index) => rows[index + 1]?.parent === index

const run = {
  start: rows.reduce((first, row) => Math.min(first, row.start), Infinity),
  end: rows.reduce((last, row) => Math.max(last, row.end), -Infinity)
}
const runs = rows.at(-1).run
const folded = new Set()
let view = run, shown = [], selected = 0
// During a search: its pattern, the rows that match, and those rows with their callers.
let found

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
  const track = el("div", "track"), began = row.readyAt + row.queuedMs
  if (row.queuedMs === 0) track.append(place("bar", row.start, row.end))
  else track.append(place("queue", row.readyAt, began), place("bar", began, row.end))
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
  if (runs > 1 && row.parent < 0) name.append(el("span", "badge run", "run " + row.run))
  if (row.state !== "done") name.append(el("span", "badge " + row.state, row.state))
  if (retries > 0) name.append(el("span", "badge", retries + (retries === 1 ? " retry" : " retries")))
  if (count(row, "wait") > 0 && row.state !== "waiting") name.append(el("span", "badge", "waited"))
  const time = el("span", "time", duration(took(row)))
  const line = el("div", "line row " + row.kind + " " + row.state, name, time, drawTrack(row))
  line.classList.toggle("first", index > 0 && rows[index - 1].run !== row.run)
  line.classList.toggle("unmatched", found !== undefined && !found.matches.includes(index))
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
  const wanted = new Set(shown.length > 0 ? [shown.indexOf(selected)] : [])
  for (let at = first; at < last; at++) wanted.add(at)
  list.replaceChildren(...[...wanted].sort((a, b) => a - b).map(drawRow))
  tree.setAttribute("aria-activedescendant", "row-" + selected)
}

const layOut = () => {
  shown = []
  let foldedLevel = Infinity
  rows.forEach((row, index) => {
    if (row.level > foldedLevel || found?.kept.has(index) === false) return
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

// Splitting by a pattern with one group puts the matches at the odd places. Only the first 500 are marked.
const marked = (text) => {
  const pieces = found === undefined ? [] : text.split(found.pattern, 1000)
  return [...pieces.map((piece, at) => (at % 2 ? el("mark", "", piece) : piece)), text.slice(pieces.join("").length)]
}

const drawDetails = () => {
  const row = rows[selected]
  const facts = el("dl", "", fact("State", row.state), fact("Began at", duration(row.start - run.start)), fact("Took", duration(took(row))))
  if (row.queuedMs > 0) facts.append(fact("Queued", duration(row.queuedMs)))
  if (row.kind !== "tool" || row.inputTokens + row.outputTokens > 0)
    facts.append(fact("Tokens in", row.inputTokens), fact("Tokens out", row.outputTokens))
  if (row.cost !== undefined) facts.append(fact("Cost", money(row.cost)))
  if (row.reason !== undefined) facts.append(fact("Reason", row.reason))
  const texts = [
    [row.kind === "model" && row.position > 1 ? "Input since the last step" : "Input", row.input],
    ["Along the way", row.marks.map((mark) => describe(mark, row)).join("\n")],
    ["Reasoning", row.reasoning],
    [row.state === "failed" && row.kind !== "model" ? "Error" : row.kind === "compaction" ? "Summary" : "Output", row.output]
  ]
  details.replaceChildren(
    el("h2", row.kind + " " + row.state, el("i"), row.label),
    facts,
    ...texts.filter(([, text]) => text !== "").flatMap(([name, text]) => [el("h3", "", name), el("pre", "", ...marked(text))])
  )
  details.scrollTop = 0
}

const select = (index) => {
  if (rows[index] === undefined) return
  selected = index
  if (found?.kept.has(index) === false) {
    search.value = ""
    found = undefined
  }
  const match = found?.matches.indexOf(index) + 1
  byId("found").textContent = found === undefined ? "" : (match > 0 ? match : "–") + " of " + found.matches.length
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
const textsOf = (row) => [row.label, row.reason ?? "", row.input, row.output, row.reasoning, ...row.marks.map((mark) => mark.text)]
const find = () => {
  const query = search.value.trim()
  if (query === "") {
    found = undefined
    return select(selected)
  }
  const pattern = new RegExp("(" + query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + ")", "iu")
  const matches = rows.flatMap((row, index) => (textsOf(row).some((text) => pattern.test(text)) ? [index] : []))
  const kept = new Set()
  for (const index of matches)
    for (let above = index; above >= 0 && !kept.has(above); above = rows[above].parent) kept.add(above)
  for (const index of kept) folded.delete(index)
  found = { pattern, matches, kept }
  if (matches.length > 0) return select(matches[0])
  byId("found").textContent = "No match"
  layOut()
  drawRows()
  drawDetails()
}
const nextMatch = ({ shiftKey }) => {
  const matches = found?.matches ?? []
  select(shiftKey ? (matches.findLast((index) => index < selected) ?? matches.at(-1)) : (matches.find((index) => index > selected) ?? matches[0]))
}
const endSearch = () => {
  search.value = ""
  find()
  tree.focus()
}
const zoom = () => {
  view = view === run ? rows[selected] : run
  byId("zoom").ariaPressed = view !== run
  drawAxis()
  drawRows()
}

const letters = { n: nextProblem, z: zoom, "/": () => (search.focus(), search.select()) }
const arrows = { ArrowDown: () => move(1), ArrowUp: () => move(-1), Escape: endSearch }
const moves = {
  ...letters,
  ...arrows,
  PageDown: () => move(Math.floor(tree.clientHeight / rowHeight)),
  PageUp: () => move(-Math.floor(tree.clientHeight / rowHeight)),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowRight: () => (folded.has(selected) ? toggle(selected) : isParent(selected) && move(1)),
  ArrowLeft: () => (isParent(selected) && !folded.has(selected) ? toggle(selected) : select(rows[selected].parent))
}
// The keys work wherever the focus is, except those that the focused element needs for itself.
const keysAt = (target) =>
  target === search ? { ...arrows, Enter: nextMatch }
  : details.contains(target) ? { ...letters, Escape: () => tree.focus() }
  : target.matches("button") ? moves
  : { ...moves, Enter: () => details.focus() }
document.addEventListener("keydown", (event) => {
  const keys = keysAt(event.target)
  if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return
  event.preventDefault()
  keys[event.key](event)
})
search.addEventListener("input", find)
tree.addEventListener("click", ({ target }) => {
  const line = target.closest(".row")
  if (line) (target.matches(".fold") ? toggle : select)(Number(line.dataset.index))
})
tree.addEventListener("scroll", drawRows)
for (const [id, act] of [["next", nextProblem], ["zoom", zoom]]) {
  byId(id).addEventListener("click", ({ detail: clicks }) => {
    act()
    // A button that was pressed by a key keeps the focus, so that it can be pressed again.
    if (clicks > 0) tree.focus()
  })
}

const roots = rows.filter((row) => row.parent < 0)
document.title = byId("title").textContent = title
byId("notices").replaceChildren(...notices.map((notice) => el("p", "", notice)))
for (const { run, state, reason, output } of roots) {
  if (state === "failed") byId("notices").append(el("p", state, (runs > 1 ? "Run " + run : "The run") + " failed (" + reason + "): ", el("bdi", "", output)))
}
byId("next").disabled = !rows.some(isProblem)
byId("summary").append(
  ...(runs > 1 ? [fact("Runs", runs)] : []),
  fact(runs > 1 ? "Longest" : "Took", duration(run.end - run.start)),
  fact("Calls", rows.length),
  fact("Tokens", sum(roots, (row) => row.inputTokens + row.outputTokens)),
  ...(roots.some((row) => row.cost !== undefined) ? [fact("Cost", money(sum(roots, (row) => row.cost ?? 0)))] : []),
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

const hashOf = (source: string): string => `'sha256-${createHash("sha256").update(source).digest("base64")}'`

export const page = (timeline: Timeline): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Timeline</title>
<style>${style}</style>
</head>
<body>
<header>
  <h1 id="title"></h1>
  <dl id="summary"></dl>
  <span id="found" aria-live="polite"></span>
  <input id="search" type="search" placeholder="Search" aria-label="Search the calls" aria-keyshortcuts="/" autocomplete="off" spellcheck="false">
  <button id="next" aria-keyshortcuts="n">Next problem</button>
  <button id="zoom" aria-keyshortcuts="z" aria-pressed="false">Zoom to call</button>
</header>
<div id="notices" role="status"><noscript><p>The timeline needs JavaScript.</p></noscript></div>
<main>
  <div id="chart">
    <div id="axis" class="line" aria-hidden="true"><span>Call</span><span class="time">Time</span><div id="ticks" class="track"></div></div>
    <div id="tree" role="tree" aria-label="Calls" tabindex="0"><div id="rows" role="none"></div></div>
  </div>
  <section id="details" aria-label="Details" tabindex="0"></section>
</main>
<footer>
  <span class="legend">
    <span class="agent"><i></i>agent</span><span class="model"><i></i>model</span><span class="tool"><i></i>tool</span>
    <span class="failed"><i></i>failed</span><span><i class="retry"></i>retry</span><span><i class="wait"></i>waited for a person</span>
    <span><i class="queue"></i>queued</span><span><i class="handoff"></i>handoff</span>
  </span>
  <span><kbd>↑ ↓</kbd> move <kbd>← →</kbd> fold <kbd>Enter</kbd> details <kbd>Esc</kbd> back <kbd>/</kbd> search <kbd>n</kbd> next problem <kbd>z</kbd> zoom</span>
</footer>
<script id="data" type="application/json">${JSON.stringify(timeline).replaceAll("<", "\\u003c")}</script>
<script type="module">${script}</script>
</body>
</html>
`
