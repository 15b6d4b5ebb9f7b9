// One life of a process that plays seeded commands on some threads. It goes on where its diary ends, repeating the
// commands that were not acknowledged, and kills itself at a given SQL statement. The life that finishes prints the threads.
import { appendFileSync, readFileSync } from "node:fs"
import { Effect, Layer, Schema, Stream } from "effect"
import { Agent, Call, Message, Model, Tool } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { Statement } from "effect/sql"
import { type Command, type Entry, gistOf, type Report, scriptOf, threadIds } from "./crashScript.ts"

const [filename = "", diary = "", seed = "", killAt = "", first = ""] = process.argv.slice(2)

const note = (entry: Entry) => Effect.sync(() => appendFileSync(diary, `${JSON.stringify(entry)}\n`))
const earlier = readFileSync(diary, "utf8")
  .split("\n")
  .flatMap((line): Array<Entry> => (line ? [JSON.parse(line)] : []))

/** A message is its id and a word: "fail", the name of a tool to call, or "chat". */
const model = Model.make({
  name: "echo",
  maxRetries: 0,
  generate: Effect.fnUntraced(function* ({ emit, messages }) {
    const last = messages.at(-1)!
    const text = Message.toText(last.parts)
    const [message, word = "chat"] = last.role === "user" ? text.split(" ") : []
    yield* Effect.sleep(5)
    if (word === "fail") return yield* Effect.fail(new Error("no"))
    if (word !== "chat") return TestModel.call(word, { message })
    for (const piece of ["re: ", text]) yield* Effect.andThen(emit(piece), Effect.sleep(15))
    return { text: `re: ${text}` }
  })
})

const inputSchema = Schema.Struct({ message: Schema.String })
const pay = ({ message }: typeof inputSchema.Type) =>
  note({ _tag: "Paid", message }).pipe(Effect.andThen(Effect.sleep(20)), Effect.as("paid"))
const tools = [
  Tool.make("pay", { description: "Pays", inputSchema, execute: pay }),
  Tool.make("refund", { description: "Pays back", inputSchema, execute: pay, needsApproval: true }),
  Tool.make("ask", {
    description: "Asks",
    inputSchema,
    idempotent: true,
    execute: () => Effect.map(Call.ask("Which?"), (answer) => `answer ${answer}`)
  })
]
const agent = Agent.make("clerk", { model, tools })

const atRest = (thread: Thread.Thread) =>
  Effect.repeat(Effect.delay(thread.state, 20), { until: ({ status }) => status !== "running" })

const answerAll = Effect.fnUntraced(function* (thread: Thread.Thread) {
  const { pending } = yield* atRest(thread)
  for (const { id, kind } of pending) yield* thread.answer(id, kind === "question" ? "any" : true)
  return pending.length
})

const perform = (thread: Thread.Thread, command: Command) => {
  switch (command.op) {
    case "send":
      return Effect.catchReason(thread.send(command.text, command), "DurableError", "UnknownMessage", () => Effect.void)
    case "stop":
      return thread.stop
    case "answer":
      return Effect.asVoid(answerAll(thread))
    case "rest":
      return Effect.asVoid(atRest(thread))
    case "finish":
      return Effect.asVoid(Effect.repeat(answerAll(thread), { until: (count) => count === 0 }))
  }
}

const play = Effect.fnUntraced(function* (id: string) {
  const thread = Thread.make(agent, { owner: "ann", id })
  const count = (tag: "Done" | "Seen") => earlier.filter((entry) => entry._tag === tag && entry.id === id).length
  const follower = thread.events({ offset: count("Seen"), follow: true })
  yield* Effect.forkChild(Stream.runForEach(follower, (event) => note({ _tag: "Seen", id, event: gistOf(event) })))
  if (first === "rest") yield* atRest(thread)
  for (const command of scriptOf(seed, id).slice(count("Done"))) {
    const runId = yield* Effect.delay(perform(thread, command), command.after)
    yield* note({ _tag: "Done", id, runId: runId ?? undefined })
  }
  const events = yield* Stream.runCollect(thread.events())
  return { id, state: yield* thread.state, events: events.map(gistOf) } satisfies Report
})

let statements = 0
const dying = Layer.succeed(Statement.CurrentTransformer, (statement) =>
  Effect.sync(() => (++statements === Number(killAt) && process.kill(process.pid, "SIGKILL"), statement))
)

const reports = await Effect.forEach(threadIds, play, { concurrency: "unbounded" }).pipe(
  Effect.provide(Layer.provideMerge(Durable.layerSqlite({ filename, agents: [agent] }), dying)),
  Effect.runPromise
)
console.log(`report ${JSON.stringify(reports)}`)
