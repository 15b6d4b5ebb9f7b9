import { describe, expect, it } from "@effect/vitest"
import { Effect, Result } from "effect"
import { Agent, Message, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { toStored } from "../../src/tool/result.ts"
import { report, tool } from "./kit.ts"

describe("an integer that a double cannot hold", () => {
  const inputSchema = {
    type: "object",
    properties: { id: { type: "integer" }, ids: { type: "array" }, size: { type: "number" }, note: { type: "string" } }
  }
  const send = Effect.fnUntraced(function* (json: string) {
    const inputs: Array<unknown> = []
    const execute = (input: unknown) => Effect.sync(() => inputs.push(input))
    const agent = Agent.make("a", { tools: [Tool.make("get", { description: "Gets", inputSchema, execute })] })
    const { text } = yield* Effect.provide(
      Agent.run(agent, "Go"),
      TestModel.layer({ a: [TestModel.call("get", json), report] })
    )
    return { inputs, text }
  })

  it.effect.each([
    ['{"id":1234567890123456789}', "id"],
    ['{"id":-9007199254740993}', "id"],
    ['{"id":1000000000000000001}', "id"],
    ['{"id":1234567890123456789.0}', "id"],
    ['{"id":1.234567890123456789e18}', "id"],
    ['{"size":1e400}', "size"],
    ['{"note":"a \\" and \\\\","ids":[1,{"n":12345678901234567890123456}]}', "ids[1].n"],
    [JSON.stringify('{"id":1234567890123456789}'), "id"],
    ['{"ids":"[1234567890123456789]"}', "ids[0]"]
  ] as const)("runs no tool in %s, and the model reads what to do", ([json, path]) =>
    Effect.gen(function* () {
      const { inputs, text } = yield* send(json)
      expect(inputs).toEqual([])
      expect(text).toContain(`${path}: is too large`)
      expect(text).toContain("as a string")
    })
  )

  it.effect.each([
    '{"id":9007199254740991}',
    '{"note":"1234567890123456789 \\" 1234567890123456789"}',
    '{"note":"[1234567890123456789]"}',
    '{"size":0.12345678901234567890123}',
    '{"size":6.02214076e23}',
    '{"size":1.7976931348623157E+308}',
    '{"size":1e-400}',
    '{"size":1000000000000000000}'
  ])("is not found in %s", (json) => Effect.map(send(json), ({ inputs }) => expect(inputs).toEqual([JSON.parse(json)])))
})

const resultOf = (value: unknown, maxResultSize?: number) =>
  Agent.run(Agent.make("a", { tools: [tool("get", Effect.succeed(value))], maxResultSize }), "Go").pipe(
    Effect.provide(TestModel.layer({ a: [TestModel.call("get"), "done"] })),
    Effect.map(({ messages }) => messages[2]?.parts ?? [])
  )

describe("a result", () => {
  const circular = Object.assign(new Error("lost"), { request: {} })
  circular.request = { circular }

  it.effect.each([
    ["an Error", new RangeError("too far"), { name: "RangeError", message: "too far" }],
    ["a nested Error", { all: [{ reason: new Error("no") }] }, { all: [{ reason: { name: "Error", message: "no" } }] }],
    [
      "an Error with fields",
      Object.assign(new Error("gone"), { code: 410n }),
      { name: "Error", message: "gone", code: "410" }
    ],
    [
      "an Error with its own JSON",
      Object.assign(new Error("gone"), { secret: 1, toJSON: () => ({ code: 410 }) }),
      { name: "Error", message: "gone", code: 410 }
    ],
    ["an Error that holds a circle", circular, { name: "Error", message: "lost" }],
    ["a BigInt", 12345678901234567890n, "12345678901234567890"],
    ["a nested BigInt", { rows: [{ id: -9007199254740993n }] }, { rows: [{ id: "-9007199254740993" }] }]
  ] as const)("keeps what %s says", ([, value, data]) =>
    Effect.map(resultOf(value), (parts) => expect(parts).toEqual([{ type: "data", data }]))
  )

  const image: Message.Part = { type: "file", mediaType: "image/png", base64: "iVBORw0KGgo=".padStart(400, "A") }
  const log = (length: number): Message.Part => ({
    type: "file",
    mediaType: "text/plain",
    filename: "a.log",
    base64: btoa("x".repeat(length))
  })

  it.effect.each<[string, Array<Message.Part>]>([
    ["a text file", [log(5000)]],
    ["several short ones", [log(60), log(60)]],
    ["one beside text", [log(60), { type: "text", text: "y".repeat(60) }]],
    [
      "JSON in a data URL",
      [{ type: "file", mediaType: "Application/JSON", url: `data:;base64,${btoa("1".repeat(500))}` }]
    ]
  ])("is cut to maxResultSize when it is %s, and only once", ([, given]) =>
    Effect.gen(function* () {
      const parts = yield* resultOf(Tool.content([...given, image]), 100)
      expect(parts.slice(1)).toEqual([image])
      expect(Message.toText(parts.slice(0, 1))).toMatch(/^[^]{100}\n\[The result was cut: only 100 of/)
      expect(toStored(Result.succeed(parts), 100)).toEqual(Result.succeed(parts))
    })
  )

  it.effect("keeps a text file that fits as a file", () =>
    Effect.map(resultOf(Tool.content([log(100), image]), 100), (parts) => expect(parts).toEqual([log(100), image]))
  )
})
