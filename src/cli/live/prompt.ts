/** Puts requests to the person at stdin. The terminal keeps its own line editing, so Ctrl-C stays a signal. */
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Answer, InputRequest } from "../../message/inputRequest.ts"
import { inert, oneLine } from "../text.ts"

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
  const question = inert(request.question).replaceAll("\n", "\n  ")
  return `${asker && `[${asker}] `}${question} ${request.kind === "approval" ? "[y/N]" : ">"} `
}

/** One request at a time. With no answer, an approval is denied and a question stays open. */
export const prompter: Effect.Effect<(request: InputRequest) => Effect.Effect<Answer>, never, Scope.Scope> = Effect.gen(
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
