import { Effect, Schema } from "effect"
import { Agent, Tool } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { raw, type Reply } from "../../stand-ins/index.ts"
import type { Json } from "../../stand-ins/json.ts"
import { deltas, setUp } from "./kit.ts"

const ann = '{"to":"ann"}'
const bob = '{"to":"bob"}'

/** Plays a reply, and gives the calls that ran and the results that the model read. */
const play = async (api: "chat" | "responses", reply: Reply) => {
  const { model, sent } = await setUp([reply, { text: "Done." }], { api })
  const ran: Array<string> = []
  const tools = ["notify", "notify_all", "page"].map((name) =>
    Tool.make(name, {
      description: "Tells someone",
      inputSchema: Schema.Struct({ to: Schema.optionalKey(Schema.Json) }),
      execute: (input) => Effect.sync(() => (ran.push(name + JSON.stringify(input)), "Sent"))
    })
  )
  const { text } = await Effect.runPromise(Agent.run(Agent.make("a", { model, tools }), "Go"))
  expect(text).toBe("Done.")
  const results = sent(1).filter(({ role, type }) => role === "tool" || type === "function_call_output")
  return { ran, told: results.map(({ content, output }) => content ?? output) }
}

const expectAmbiguous = ({ ran, told }: Awaited<ReturnType<typeof play>>) => {
  expect(ran).toEqual([])
  expect(new Set(told)).not.toEqual(new Set())
  for (const result of told) expect(result).toMatch(/^Error.*more than one way/)
}

describe("on Chat Completions", () => {
  /** Reads "index id name arguments", with a dash for what is absent. */
  const fragment = (line: string): Json => {
    const [index, id, name, ...rest] = line.split(" ").map((word) => (word === "-" ? undefined : word))
    return { index: index && Number(index), id, function: { name, arguments: rest.join(" ") } }
  }
  const stream = (lines: string) => deltas(lines.split(" | ").map((line) => ({ tool_calls: [fragment(line)] })))

  it.each([
    ["an id that changes", '0 a notify | 0 b - {"to": | 0 b - "ann"}'],
    ["a new id and the name in each chunk", '0 a notify | 0 b notify {"to": | 0 c notify "ann"} | 0 d notify'],
    ["a late id", '0 - notify | 0 - - {"to": | 0 a - "ann"}'],
    ["a late name", '0 a - {"to": | 0 - notify "ann"}'],
    ["an index that counts chunks", '0 a notify | 1 - - {"to": | 2 - - "ann"}'],
    ["an index that changes under one id", `0 a notify | 1 a notify ${ann}`],
    ["a split name", `0 a no | 0 - tify | 0 - - ${ann}`],
    ["a name split between the arguments", '0 a no {"to": | 0 a tify "ann"}'],
    ["a name that grows", `0 a not | 0 a notify | 0 - - ${ann}`],
    ["a split name that is sent again", `0 a no | 0 - tify ${ann} | 0 a notify ${ann}`],
    ["the whole call again at the end", `0 a notify | 0 - - {"to": | 0 - - "ann"} | 0 a notify ${ann}`],
    ["the call again with other spacing", `0 a notify ${ann} | 0 a notify { "to": "ann" }`],
    ["the call again with no id", `0 a notify ${ann} | 0 - notify ${ann}`],
    ["the call again with no index", `0 a notify ${ann} | - a notify ${ann}`],
    ["the call again under a new index", `0 a notify ${ann} | 1 a notify ${ann}`],
    ["the arguments again", `0 a notify | 0 - - ${ann} | 0 - - ${ann} | 0 - - ${ann}`],
    ["the arguments twice in one chunk", `0 a notify ${ann}${ann}`],
    ["all its fragments again", '0 a notify {"to": | 0 - - "ann"} | 0 a notify {"to": | 0 - - "ann"}'],
    ["cumulative arguments", `0 a notify { | 0 - - {"to": | 0 - - {"to":"a | 0 - - ${ann} | 0 - - ${ann}`],
    ["a start, and then the whole", '0 a notify {"to": | 0 a notify { "to": "ann" }'],
    ["a placeholder first", '0 a notify {} | 0 - - {"to": | 0 - - "ann"}'],
    ["a named placeholder first", `0 a notify {} | 0 a notify ${ann}`],
    ["a placeholder before cumulative arguments", `0 a notify {} | 0 - - {"to": | 0 - - ${ann}`],
    ["a placeholder last", `0 a notify ${ann} | 0 a notify {}`],
    ["an empty fragment after it", `0 a notify ${ann} | 1 - -`]
  ])("a call runs once, with its arguments, despite %s", async (_, lines) => {
    expect(await play("chat", stream(lines))).toEqual({ ran: [`notify${ann}`], told: ["Sent"] })
  })

  it.each([
    ["equal calls under a new index and id", `0 a notify ${ann} | 1 b notify ${ann}`, [ann, ann]],
    ["equal whole calls at one index", `0 a notify ${ann} | 0 b notify ${ann}`, [ann, ann]],
    ["equal calls with no ids", `0 - notify ${ann} | 1 - notify ${ann}`, [ann, ann]],
    ["equal calls with no arguments", "0 a notify | 0 b notify", ["{}", "{}"]],
    ["different calls that share an id", `0 a notify ${ann} | 1 a notify ${bob}`, [ann, bob]],
    ["a call with no arguments beside another", `0 a notify {} | 0 b notify ${ann}`, ["{}", ann]],
    ["a call whose start repeats", '0 a notify {"to": | 0 - - {"to": | 0 - - {} | 0 - - }}', ['{"to":{"to":{}}}']],
    [
      "a call with a new id on an inner object",
      '0 a notify {"to":[ | 0 b notify {"to":1} | 0 c notify , | 0 d notify {"to":2} | 0 e notify ]}',
      ['{"to":[{"to":1},{"to":2}]}']
    ],
    ["braces inside text", '0 a notify {"to":"}{\\"" | 0 - - } | 0 - - {"to":"}{\\""}', ['{"to":"}{\\""}']],
    [
      "calls that are all sent again",
      `0 a notify ${ann} | 1 b notify ${bob} | 0 a notify ${ann} | 0 b notify ${bob}`,
      [ann, bob]
    ],
    [
      "calls interleaved at one index",
      '0 a notify {"to": | 0 b notify {"to": | 0 a - "ann"} | 0 b - "bob"}',
      [ann, bob]
    ]
  ])("each call runs, given %s", async (_, lines, inputs) => {
    expect((await play("chat", stream(lines))).ran).toEqual(inputs.map((input) => `notify${input}`))
  })

  it.each([
    [`0 a notify | 0 - _all | 0 - - ${ann}`, [`notify_all${ann}`]],
    [`- - page | - - notify ${ann}`, ["page{}", `notify${ann}`]]
  ])("the offered names tell a longer name from another call: %s", async (lines, ran) => {
    expect((await play("chat", stream(lines))).ran).toEqual(ran)
  })

  it("equal calls with no index or id both run when one chunk lists them", async () => {
    const listed = deltas([{ tool_calls: [fragment(`- - notify ${ann}`), fragment(`- - notify ${ann}`)] }])

    expect((await play("chat", listed)).ran).toHaveLength(2)
  })

  it("a call in the older function_call form runs", async () => {
    const pieces = [{ function_call: { name: "notify", arguments: "" } }, { function_call: { arguments: ann } }]

    expect((await play("chat", deltas(pieces, "function_call"))).ran).toEqual([`notify${ann}`])
  })

  it.each([
    ["two sets of arguments for one call", `0 a notify ${ann} | 0 a notify ${bob}`],
    ["two sets of arguments beside a sound call", `0 a page | 1 b notify ${ann} | 1 - - ${bob}`],
    ["an empty call, then nameless arguments under a new index and id", `0 a notify | 1 b - ${ann}`],
    ["two names for one call", `0 a page | 0 a notify ${ann}`],
    ["equal calls with nothing to tell them apart", `0 - notify ${ann} | 0 - notify ${ann}`],
    ["an empty call, then a whole one under a new id", `0 a notify | 0 b notify ${ann}`],
    ["a streamed call, then the same whole under a new id", `0 a notify {"to": | 0 - - "ann"} | 0 b notify ${ann}`]
  ])("no tool runs, and the model is told, after %s", async (_, lines) => {
    expectAmbiguous(await play("chat", stream(lines)))
  })

  const withMessage = (streamed: ReadonlyArray<string>, whole: ReadonlyArray<string>) =>
    raw({
      chunks: [
        ...streamed.map((line) => ({ choices: [{ delta: { tool_calls: [fragment(line)] } }] })),
        { choices: [{ message: { tool_calls: whole.map(fragment) }, finish_reason: "tool_calls" }] }
      ]
    })

  it.each([
    ["nothing", []],
    ["only the name", ["0 a notify"]],
    ["a start", ['0 a notify {"to":']],
    ["the same call", [`0 a notify ${ann}`]],
    ["the same call under another id", [`0 z notify ${ann}`]]
  ])("a call in a last whole message runs once, when the stream held %s", async (_, streamed) => {
    expect((await play("chat", withMessage(streamed, [`- a notify ${ann}`]))).ran).toEqual([`notify${ann}`])
  })

  it("no tool runs when the last whole message contradicts the stream", async () => {
    expectAmbiguous(await play("chat", withMessage([`0 a notify ${ann}`], [`- a notify ${bob}`])))
  })
})

describe("on Responses", () => {
  const item = (input: string, id = "a") => ({
    type: "function_call",
    id: `fc_${id}`,
    call_id: id,
    name: "notify",
    arguments: input
  })
  const added = (output_index?: number, id = "a") => ({
    type: "response.output_item.added",
    output_index,
    item: item("", id)
  })
  const done = (input: string, output_index?: number, id = "a") => ({
    type: "response.output_item.done",
    output_index,
    item: item(input, id)
  })
  const delta = (delta: string, id = "a") => ({
    type: "response.function_call_arguments.delta",
    item_id: `fc_${id}`,
    delta
  })
  const argumentsDone = { type: "response.function_call_arguments.done", output_index: 0, arguments: ann }
  const stream = (events: ReadonlyArray<Json>, output: ReadonlyArray<Json> = []) =>
    raw({ chunks: [...events, { type: "response.completed", response: { status: "completed", output } }] })
  const thought = { type: "reasoning", summary: [] }

  it.each([
    ["is listed twice", stream([], [item(ann), item(ann)])],
    ["is listed twice under two item ids", stream([], [item(ann), { ...item(ann), id: "fc_z" }])],
    ["is listed empty and then whole", stream([], [item(""), item(ann)])],
    ["is done at two positions", stream([done(ann, 0), done(ann, 1)])],
    ["is done twice with no position", stream([added(), done(ann), done(ann)])],
    ["is added twice", stream([added(0), added(1), done(ann, 1)])],
    ["has arguments only in deltas", stream([added(0), delta('{"to":'), delta('"ann"}'), done("", 0)], [item("")])],
    ["has arguments only in their last event", stream([added(0), argumentsDone], [item("{}")])],
    ["is missing from the last list", stream([added(0), done(ann, 0)], [thought])],
    ["has another id in the last list", stream([done(ann, 0)], [item(ann, "z")])]
  ])("a call runs once, with its arguments, when it %s", async (_, reply) => {
    expect(await play("responses", reply)).toEqual({ ran: [`notify${ann}`], told: ["Sent"] })
  })

  it("two equal calls with their own ids both run", async () => {
    const events = [added(), added(undefined, "b"), delta(ann), delta(ann, "b"), done(ann), done(ann, undefined, "b")]

    expect((await play("responses", stream(events))).ran).toHaveLength(2)
  })

  it.each([
    ["one item is listed with two sets of arguments", stream([], [item(ann), item(bob)])],
    ["the last list contradicts the stream", stream([done(ann, 0)], [item(bob)])]
  ])("no tool runs, and the model is told, when %s", async (_, reply) => {
    expectAmbiguous(await play("responses", reply))
  })

  it("a repeated message is read once", async () => {
    const said = { type: "message", id: "msg_1", role: "assistant", content: [{ type: "output_text", text: "Hi" }] }
    const { run } = await setUp([stream([], [said, said])])

    expect((await run()).text).toBe("Hi")
  })
})
