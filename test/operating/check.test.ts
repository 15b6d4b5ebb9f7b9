import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Schema } from "effect"
import { Agent, Catalog, Model, Tool } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { ask, tool } from "../agent/kit.ts"
import { handling, type Lead, scripted } from "../agent/teams.ts"
import { firstRequest, scratchFile } from "../durable/kit.ts"
import { database, runId } from "../durable/storedRuns.ts"
import { refunding } from "./kit.ts"

const never = () => Effect.die("check ran the agent's code")
const order = Schema.Struct({ order: Schema.String })
const refund = (options: Partial<Tool.Options<any, any>> & { execute?: typeof never } = {}, id = "refund") =>
  Tool.make(id, {
    description: "Refunds",
    inputSchema: order,
    needsApproval: true,
    execute: () => Effect.void,
    ...options
  })
const look = tool("look", Effect.succeed("found"))

const turns = [TestModel.call("look"), TestModel.call("refund", { order: "A-1" })]
const clerk = (tools: Array<Tool.Tool>, id = "clerk") => scripted(id, tools, turns)
const over = (agent: Lead, id = "lead") => scripted(id, [agent], [ask(agent.id)])
const replying = (...replies: Array<Model.Reply>) =>
  Model.make({
    name: "scripted",
    generate: ({ messages }) =>
      Effect.succeed(replies[messages.filter(({ role }) => role === "assistant").length] ?? {})
  })

/** Ways to put the clerk's tools in a team. */
const teams: Array<[string, (tools: Array<Tool.Tool>) => Array<Lead>]> = [
  ["the run's agent", (tools) => [clerk(tools)]],
  ["a sub-agent's sub-agent", (tools) => [over(over(clerk(tools), "middle"))]],
  [
    "the target of a handoff",
    (tools) => {
      const model = replying(TestModel.call("transfer_to_clerk"), ...turns)
      return [Agent.make("lead", { model, handoffs: [Agent.make("clerk", { model, tools })] })]
    }
  ],
  [
    "an agent with tool search",
    (tools) => {
      const search = TestModel.call("call_tool", { name: "refund", arguments: { order: "A-1" } })
      return [Agent.make("clerk", { model: replying(search), tools, toolSearch: true })]
    }
  ],
  ["an agent that a tool runs", (tools) => [handling(Agent.run(clerk(tools), "Go")), clerk(tools)]]
]

/** Leaves a run waiting, and gives a check that also proves that it has written nothing. */
const waitingOn = Effect.fnUntraced(function* (agent: Lead) {
  const { contents, stopped, withRunner } = database()
  yield* withRunner(agent)(Effect.andThen(Durable.start(agent, "Go", { runId }), stopped))
  return { contents, stopped, withRunner }
})

const reasonsOf = (mismatches: Array<Durable.Mismatch>) => mismatches.flatMap(({ reasons }) => reasons).join("\n")

describe.each(teams)("check, under an approval that %s waits for,", (_, team) => {
  it.live("finds what the run could not go on with, and nothing in what a deploy may change", () =>
    Effect.gen(function* () {
      const [lead] = team([look, refund()])
      const { contents, stopped, withRunner } = yield* waitingOn(lead!)
      const check = (...tools: Array<Tool.Tool>) => Effect.map(Durable.check(team(tools)), reasonsOf)
      const allowed = [
        tool("look", never(), { inputSchema: Schema.Struct({ now: Schema.Finite }), needsApproval: true }),
        refund({
          inputSchema: Schema.Struct({ order: Schema.String, why: Schema.optionalKey(Schema.String) }),
          needsApproval: never,
          authorize: never,
          execute: never
        }),
        tool("added", never())
      ]

      yield* Effect.gen(function* () {
        const before = yield* Effect.andThen(stopped, contents)
        expect(yield* check(look, refund())).toBe("")
        expect(yield* check(...allowed)).toBe("")
        expect(yield* check(look, refund({}, "pay_back"))).toMatch(/"clerk" was offered tools that are gone: "refund"$/)
        expect(yield* check(refund())).toMatch(/tools that are gone: "look"$/)
        expect(yield* check(look, refund({ inputSchema: Schema.Struct({ order: Schema.Finite }) }))).toMatch(
          /call of "refund" by "clerk" has input that no longer fits its schema: .*order/
        )
        expect(yield* check(look, refund({ resolve: () => ({ order: "B-2" }) }))).toMatch(/other input .*B-2/)
        expect(yield* check(look, refund(), refund())).toContain("refund")
        expect(yield* contents).toBe(before)
      }).pipe(withRunner(lead!))
    })
  )
})

describe("check", () => {
  it.live("finds a missing agent, and a renamed sub-agent, and passes over the runs that have ended", () =>
    Effect.gen(function* () {
      const lead = over(clerk([look, refund()]))
      const { withRunner } = yield* waitingOn(lead)
      yield* Effect.gen(function* () {
        expect(yield* Durable.check([over(clerk([look, refund()]), "leed")])).toEqual([
          { runId, agentId: "lead", status: "waiting", reasons: [expect.stringMatching(/"lead" is missing.*leed/)] }
        ])
        expect(reasonsOf(yield* Durable.check([over(clerk([look, refund()], "teller"))]))).toContain('"clerk_ask"')
        yield* Durable.cancel(runId)
        expect(yield* Durable.check([])).toEqual([])
      }).pipe(withRunner(lead))
    })
  )

  it.live("finds a tool that is gone from a sub-agent which has finished, as the run itself then does", () =>
    Effect.gen(function* () {
      const team = (...tools: Array<Tool.Tool>) =>
        scripted("lead", [scripted("scout", tools, []), refund()], [ask("scout"), turns[1]!])
      const { stopped, withRunner } = yield* waitingOn(team(look))
      yield* Effect.gen(function* () {
        expect(reasonsOf(yield* Durable.check([team()]))).toContain('"scout" was offered tools that are gone')
        yield* Durable.answer(runId, yield* firstRequest(runId), true)
        expect((yield* stopped).status).toBe("blocked")
      }).pipe(withRunner(team()))
    })
  )

  it.live("finds a run's input that its agent no longer takes, and the queued turns of a missing agent", () =>
    Effect.gen(function* () {
      const typed = (inputSchema: Schema.Codec<any, any>) =>
        Agent.make("clerk", { model: replying(turns[1]!), tools: [refunding()], inputSchema })
      const agent = typed(order)
      yield* Effect.gen(function* () {
        const thread = Thread.make(agent, { owner: "ann", id: "t1" })
        yield* Effect.andThen(thread.send({ order: "A-1" }), thread.send([{ type: "text", text: "Thanks" }]))
        expect(yield* Durable.check([typed(order)])).toEqual([])
        expect(reasonsOf(yield* Durable.check([typed(Schema.Struct({ id: Schema.Finite }))]))).toContain("its input")
        expect((yield* Durable.check([])).map(({ thread }) => thread?.id)).toEqual(["t1", "t1"])
      }).pipe(Effect.provide(Durable.layerSqlite({ filename: scratchFile(), agents: [agent] })))
    })
  )

  it.live("looks ids up in the catalog that a run would have, from the layer, the caller or provide", () =>
    Effect.gen(function* () {
      const agent = Agent.make("clerk", { model: replying(turns[1]!), tools: ["billing"] })
      const catalogOf = (id: string) =>
        Catalog.layer([{ id: "billing", description: "Bills", tools: [refund({}, id)] }])
      const filename = scratchFile()
      yield* Effect.gen(function* () {
        yield* Effect.flatMap(Durable.start(agent, "Go", { context: { tool: "refund" } }), firstRequest)
        expect(yield* Durable.check([agent])).toEqual([])
        expect(reasonsOf(yield* Effect.provide(Durable.check([agent]), catalogOf("pay_back")))).toContain('"refund"')
      }).pipe(Effect.provide(Layer.provide(Durable.layerSqlite({ filename, agents: [agent] }), catalogOf("refund"))))

      yield* Effect.gen(function* () {
        expect(reasonsOf(yield* Durable.check([agent]))).toContain("not in the catalog")
        expect(yield* Durable.check([agent], { provide: ({ context }) => catalogOf(context.tool) })).toEqual([])
        const failing = () => Layer.effectDiscard(Effect.fail("no such tenant"))
        expect(reasonsOf(yield* Durable.check([agent], { provide: failing }))).toContain("no such tenant")
      }).pipe(Effect.provide(Durable.layerClient({ filename })))
    })
  )
})
