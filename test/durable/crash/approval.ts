/** One life of a run whose sub-agent needs an approval, while its sibling is at work. It prints what came of it. */
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Effect, type Layer, Stream } from "effect"
import { Agent, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { ask, report } from "../../agent/kit.ts"
import { logTo } from "./log.ts"

const [folder = "", mode = "", requestId = ""] = process.argv.slice(2)
const [log, runId, stateFile] = [logTo(folder), "run", join(folder, "state.json")]

const tool = (id: string, needsApproval: boolean) =>
  Tool.make(id, {
    description: id,
    needsApproval,
    execute: () => log("began", id).pipe(Effect.andThen(Effect.delay(log("acted", id), 150)), Effect.as(`${id} done`))
  })
const lead = Agent.make("lead", {
  tools: [
    Agent.make("clerk", { tools: [tool("refund", true)] }),
    Agent.make("mailer", { tools: [tool("mail", false)] })
  ]
})
const model = TestModel.layer({
  lead: [[ask("clerk"), ask("mailer")], report],
  clerk: [TestModel.call("refund"), report],
  mailer: [TestModel.call("mail"), report]
})
const durably = Effect.provide(Durable.layerSqlite({ filename: join(folder, "runs.db"), agents: [lead] }))

const suspend = Effect.map(Effect.flip(Agent.run(lead, "Hi", { onInput: "suspend" })), ({ message, reason }) => {
  if (reason._tag !== "Suspended") throw new Error(message)
  writeFileSync(stateFile, JSON.stringify(reason.state))
  return reason.pending[0]?.id
})
const resume = Effect.suspend(() => Agent.resume(lead, readFileSync(stateFile, "utf8"), { [requestId]: true }))

const start = Effect.gen(function* () {
  yield* Durable.start(lead, "Hi", { runId })
  const { pending } = yield* Effect.repeat(Effect.delay(Durable.status(runId), 5), {
    until: ({ status }) => status === "waiting"
  })
  return pending[0]?.id
})
const mailed = Stream.runHead(Stream.filter(Durable.events(runId), ({ _tag }) => _tag === "AgentFinished"))
const answer = Effect.andThen(Durable.answer(runId, requestId, true), Durable.run(lead, "Hi", { runId }))

const lives: Record<string, Effect.Effect<unknown, unknown, Layer.Success<typeof model>>> = {
  suspend,
  resume: Effect.map(resume, ({ text }) => text),
  start: durably(start),
  hold: durably(
    Effect.flatMap(Effect.tap(start, mailed), (id) => (console.log(`holding ${id}`), Effect.sleep("1 minute")))
  ),
  answer: durably(Effect.map(answer, ({ text }) => text))
}
console.log("gave", await Effect.runPromise(Effect.provide(lives[mode]!, model)))
