// How the cost of one remote task grows from 1,000 progress events to 10,000. Run it with `npx tsx bench/events.ts`.
import assert from "node:assert/strict"
import { Effect, Schema } from "effect"
import {
  Agent,
  AgentClient,
  AgentServer,
  buildAgentTools,
  Call,
  createAgentClient,
  createAgentServer,
  defineSkill,
  Tool
} from "effect-troupe"
import { compare, printMachine, type Workload } from "./measure.ts"

const inputSchema = Schema.Struct({ events: Schema.Int })

/** `call` runs one task and passes on the text of each event, all of which must come once and in order. */
const scaling = (
  name: string,
  call: (events: number, hear: (text: string) => void) => Promise<unknown>
): Promise<void> => {
  const workload = (events: number): Workload => ({
    repeat: 10_000 / events,
    run: async () => {
      let inOrder = 0
      let heard = 0
      const result = await call(events, (text) => {
        if (text === `step ${heard++}`) inOrder++
      })
      assert.deepEqual([result, heard, inOrder], ["counted", events, events])
    }
  })
  return compare({ name, atMost: 12, baseline: workload(1000), subject: workload(10_000) })
}

const withEffects = Effect.gen(function* () {
  const count = Tool.make("count", {
    description: "Counts aloud",
    inputSchema,
    execute: Effect.fnUntraced(function* ({ events }) {
      for (let step = 0; step < events; step++) yield* Call.progress(`step ${step}`)
      return "counted"
    })
  })
  const { address } = yield* AgentServer.make(Agent.fromTools("counter", { tools: [count] }))
  const remote = yield* AgentClient.connect(address)
  yield* Effect.promise(() =>
    scaling("an Effect tool, which waits for its reader", (events, hear) =>
      Agent.call(remote, "count", { events }).pipe(
        Call.within({ onEvent: (event) => event._tag === "Progress" && hear(event.text) }),
        Effect.runPromise
      )
    )
  )
})

const withPromises = async (): Promise<void> => {
  const count = defineSkill(
    "count",
    ({ events }, ctx) => {
      for (let step = 0; step < events; step++) ctx.stream.send({ type: "progress", text: `step ${step}` })
      return "counted"
    },
    { inputSchema }
  )
  const server = createAgentServer({ agentId: "counter", address: "a2a://127.0.0.1:0", skills: [count] })
  const card = await createAgentClient({ address: `a2a://127.0.0.1:${await server.start()}` }).getAgentCard()
  await scaling("a Promise handler, which sends all at once", async (events, hear) => {
    const [tool] = buildAgentTools([card], { parentStream: { send: ({ text }) => hear(text) } }).tools
    return tool?.execute({ events })
  }).finally(() => server.shutdown())
}

printMachine()
await Effect.runPromise(Effect.scoped(withEffects))
await withPromises()
