/**
 * What a person sees of a run on stderr, and how they answer its requests on stdin. A terminal gets a tree that is
 * redrawn in place, and anything else a line for each thing that happens.
 */
import { createInterface } from "node:readline"
import { displayWidth } from "effect/cli/CliOutput"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { AgentEvent } from "../call/AgentEvent.ts"
import type { Answer, InputRequest } from "../message/inputRequest.ts"
import { CallTree, type Node } from "./callTree.ts"
import { escapeControls, oneLine } from "../message/printable.ts"
import { spending, toRows } from "./treeRows.ts"

interface View {
  readonly report: (event: AgentEvent, node: Node) => void
  readonly draw: (now: number) => void
  /** Makes way for other output. The next `draw` goes below that. */
  readonly clear: () => void
}

const describe = (event: AgentEvent, node: Node): string | undefined => {
  switch (event._tag) {
    case "AgentStarted":
    case "ToolStarted":
      return "started"
    case "Progress":
      return event.text
    case "Retrying":
      return `retrying: ${event.error}`
    case "HandedOff":
      return `handed off to ${event.to}`
    case "Compacted":
      return node.marks.at(-1)?.text
    case "AgentFinished":
    case "AgentFailed":
    case "ToolFinished":
      return `${node.state} after ${spending(node, event.at)}${node.state === "failed" ? `: ${node.output}` : ""}`
    default:
      return undefined
  }
}

const plainLines: View = {
  report: (event, node) => {
    const text = describe(event, node)
    if (text !== undefined) process.stderr.write(`${oneLine(`[${node.label}] ${text}`)}\n`)
  },
  draw: () => {},
  clear: () => {}
}

/**
 * The view for a terminal. It changes none of the terminal's modes and never hides the cursor, so even a killed process
 * leaves the terminal usable.
 */
const liveTree = (tree: CallTree): View => {
  const { env, stderr } = process
  let shown: ReadonlyArray<string> = []

  const replace = (rows: ReadonlyArray<string>): void => {
    if (rows.join("\n") === shown.join("\n")) return
    // A window that was narrowed has wrapped the rows on it.
    const height = shown.reduce((sum, row) => sum + Math.ceil(displayWidth(row) / (stderr.columns || 80)), 0)
    // Rows are erased singly: some terminals copy a screen that is erased whole into their history.
    stderr.write(`\r\x1b[K${"\x1b[A\x1b[K".repeat(height)}${rows.map((row) => `${row}\n`).join("")}`)
    shown = rows
  }

  return {
    report: () => {},
    // The last column and the last row stay free, so that nothing wraps or scrolls out of reach.
    draw: (now) =>
      replace(
        toRows(tree, { columns: (stderr.columns || 80) - 1, rows: (stderr.rows || 24) - 1, colour: !env.NO_COLOR, now })
      ),
    clear: () => replace([])
  }
}

/** Reads stdin only while a line is awaited. A line is `undefined` at the end of input. */
const openLines = () => {
  const reader = createInterface({ input: process.stdin, terminal: false, crlfDelay: Infinity }).pause()
  const unread: Array<string> = []
  let ended = process.stdin.readableEnded
  let wake = (): void => {}
  const end = (): void => {
    ended = true
    wake()
  }
  reader.on("close", end).on("error", end)
  reader.on("line", (line) => {
    unread.push(line)
    wake()
  })
  const arrival = Effect.callback<void>((resume) => {
    wake = () => resume(Effect.void)
    if (ended || unread.length > 0) wake()
    else reader.resume()
  })
  const pause = Effect.sync(() => ended || reader.pause())
  return { next: Effect.map(Effect.ensuring(arrival, pause), () => unread.shift()), close: () => reader.close() }
}

const wording = (request: InputRequest): string => {
  const asker = oneLine(request.path.at(-1) ?? "")
  // Further lines are indented, so that none can pass for a prompt of its own.
  const question = escapeControls(request.question).replaceAll("\n", "\n  ")
  return `${asker && `[${asker}] `}${question} ${request.kind === "approval" ? "[y/N]" : ">"} `
}

/**
 * Puts one request at a time to the person at stdin. With no answer, an approval is denied and a question is left
 * unanswered. The terminal keeps its own line editing, so Ctrl-C stays a signal.
 */
const prompter: Effect.Effect<(request: InputRequest) => Effect.Effect<Answer>, never, Scope.Scope> = Effect.gen(
  function* () {
    let lines: ReturnType<typeof openLines> | undefined
    yield* Effect.addFinalizer(() => Effect.sync(() => lines?.close()))

    return Effect.fnUntraced(function* (request: InputRequest) {
      const { next } = (lines ??= openLines())
      const { stderr, stdin } = process
      // What was typed before the question showed is no answer to it.
      if (stdin.isTTY)
        yield* Effect.timeoutOption(Effect.repeat(next, { until: (line) => line === undefined }), "50 millis")
      stderr.write(wording(request))
      const line = yield* Effect.onInterrupt(next, () => Effect.sync(() => stderr.write("\n")))
      if (line === undefined || !stdin.isTTY || !stderr.isTTY) stderr.write(`${oneLine(line ?? "(no answer)")}\n`)
      const answer = line?.trim() ?? ""
      return request.kind === "approval" ? /^y(es)?$/i.test(answer) : answer || null
    })
  }
)

/** The listeners to give to a run, or to `Call.within`. */
interface Display {
  readonly onEvent: (event: AgentEvent) => void
  readonly onInput: (request: InputRequest) => Effect.Effect<Answer>
}

/** The command explains its own run's failure in its last line. The library's message may name options that it lacks. */
const briefly = (event: AgentEvent): AgentEvent =>
  event._tag === "AgentFailed" && event.parentKey === undefined ? { ...event, message: event.reason } : event

/** Whether stderr can be drawn on. */
const isLive = (): boolean => process.stderr.isTTY && process.env.TERM !== "dumb"

/** The tree is drawn for the last time when the scope closes, so print the result after that. */
export const display: Effect.Effect<Display, never, Scope.Scope> = Effect.gen(function* () {
  const tree = new CallTree()
  const view = isLive() ? liveTree(tree) : plainLines
  const ask = yield* prompter
  const screen = yield* Semaphore.make(1)
  const draw = Effect.map(Clock.currentTimeMillis, view.draw)

  yield* Effect.addFinalizer((exit) =>
    Effect.map(Clock.currentTimeMillis, (now) => {
      tree.finish(Exit.isSuccess(exit) || Exit.hasInterrupts(exit) ? "cancelled" : "failed", now)
      view.draw(now)
    })
  )
  if (isLive()) yield* screen.withPermit(draw).pipe(Effect.delay("100 millis"), Effect.forever, Effect.forkScoped)

  return {
    onEvent: (event) => view.report(event, tree.add(briefly(event))),
    onInput: (request) => screen.withPermit(Effect.andThen(Effect.sync(view.clear), ask(request)))
  }
})
