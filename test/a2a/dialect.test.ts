import { Schema } from "effect"
import { describe, expect, it } from "vitest"
import { dialectOf } from "../../src/a2a/dialect/dialect.ts"
import { legacyCardFields } from "../../src/a2a/dialect/legacy.ts"
import { type Message, type Part, StreamEvent, type Task, TaskState } from "../../src/a2a/protocol.ts"

const wire = (value: unknown): unknown => JSON.parse(JSON.stringify(value))

const generator = (seed: number) => {
  const below = (limit: number) => Math.floor(((seed = (seed * 48271) % 2147483647) / 2147483647) * limit)
  const pick = <A>(choices: ReadonlyArray<A>) => choices[below(choices.length)] as A
  const some = <A>(make: () => A) => Array.from({ length: below(4) }, make)
  const maybe = <A>(make: () => A) => (below(2) === 0 ? make() : undefined)
  // The user's own keys include those that the wire uses.
  const key = () => pick(["data", "value", "kind", "snake_case", "file", "status", "__proto__", "content"])
  const object = (): Record<string, Schema.Json> =>
    Object.fromEntries(some(() => [key(), below(3) ? scalar() : object()]))
  const scalar = () => pick([null, 0, 1.5, false, true, "", "東京\n"])
  const json = () => pick<() => Schema.Json>([scalar, object, () => some(scalar)])()
  const metadata = () => maybe(() => ({ ...object(), trace_id: json() }))
  const about = () => ({ mediaType: maybe(() => "image/png"), filename: maybe(() => "a b.png") })
  const part = (): Part => ({
    ...pick<() => Part>([
      () => ({ text: pick(["", "hi"]) }),
      () => ({ data: json() }),
      () => ({ raw: pick(["", "AP8="]), ...about() }),
      () => ({ url: "https://files.test/a", ...about() })
    ])(),
    metadata: metadata()
  })
  const message = (): Message => ({
    messageId: "m",
    role: pick(["ROLE_USER", "ROLE_AGENT"]),
    parts: some(part),
    taskId: maybe(() => "t"),
    contextId: maybe(() => "c"),
    extensions: maybe(() => ["urn:x"]),
    metadata: metadata()
  })
  const status = () => ({ state: pick(TaskState.literals), message: maybe(message) })
  const artifact = () => ({ artifactId: "a", name: maybe(() => "n"), parts: some(part), metadata: metadata() })
  const task = (): Task => ({
    id: "t",
    contextId: "c",
    status: status(),
    artifacts: maybe(() => some(artifact)),
    history: maybe(() => some(message)),
    metadata: metadata()
  })
  const update = () => ({ taskId: "t", contextId: "c", metadata: metadata() })
  const event = () =>
    pick<() => StreamEvent>([
      () => ({ task: task() }),
      () => ({ message: message() }),
      () => ({ statusUpdate: { ...update(), status: status() } }),
      () => ({ artifactUpdate: { ...update(), artifact: artifact(), append: maybe(() => true) } })
    ])()
  const send = () => ({
    message: message(),
    configuration: { returnImmediately: maybe(() => true), historyLength: maybe(() => 2) },
    metadata: metadata()
  })
  const fields = ["message", "task", "status", "state", "parts", "content", "file", "data", "artifact", "history"]
  const junk = (depth = 0): unknown =>
    depth > 4
      ? scalar()
      : pick<() => unknown>([
          scalar,
          () => some(() => junk(depth + 1)),
          () => Object.fromEntries(some(() => [pick(fields), junk(depth + 1)]))
        ])()
  return { event, task, send, junk }
}

const jsonRpc = dialectOf("0.3", "JSONRPC")
const rest = dialectOf("0.3", "HTTP+JSON")

describe.each([
  ["JSON-RPC", jsonRpc],
  ["HTTP+JSON", rest]
])("A2A 0.3 over %s", (_, dialect) => {
  it("brings every event, task and send back as it left", () => {
    const random = generator(20_260_101)
    for (let round = 0; round < 150; round++) {
      const [event, task, send] = [random.event(), random.task(), random.send()]
      expect(dialect.decodeEvent(wire(dialect.encodeEvent(event)))).toEqual(wire(event))
      expect(dialect.decodeTask(wire(dialect.encodeTask(task)))).toEqual(wire(task))
      expect(dialect.decodeSend(wire(dialect.encodeSend(send)))).toEqual(wire(send))
    }
  })

  it("decodes any JSON without throwing", () => {
    const random = generator(7)
    for (let round = 0; round < 500; round++) {
      const raw = random.junk()
      expect(() => [dialect.decodeEvent(raw), dialect.decodeTask(raw), dialect.decodeSend(raw)]).not.toThrow()
    }
  })

  it("marks as final the updates that end or interrupt a task", () => {
    const finals = TaskState.literals.filter((state) =>
      JSON.stringify(dialect.encodeEvent({ statusUpdate: { taskId: "t", status: { state } } })).includes('"final":true')
    )
    expect(TaskState.literals.filter((state) => !finals.includes(state))).toEqual([
      "TASK_STATE_UNSPECIFIED",
      "TASK_STATE_SUBMITTED",
      "TASK_STATE_WORKING"
    ])
  })
})

const message = { messageId: "m", role: "ROLE_USER", parts: [{ data: [1] }, { raw: "AP8=", mediaType: "image/png" }] }

it("writes each form of 0.3 as its specification does, and always says whether to block", () => {
  const metadata = { data_part_compat: true }
  expect(jsonRpc.encodeSend({ message })).toStrictEqual({
    message: {
      kind: "message",
      messageId: "m",
      role: "user",
      parts: [
        { kind: "data", data: { value: [1] }, metadata },
        { kind: "file", file: { bytes: "AP8=", mimeType: "image/png" } }
      ]
    },
    configuration: { blocking: true }
  })
  expect(rest.encodeSend({ message, configuration: { returnImmediately: true } })).toStrictEqual({
    message: {
      messageId: "m",
      role: "ROLE_USER",
      content: [
        { data: { data: { value: [1] } }, metadata },
        { file: { fileWithBytes: "AP8=", mimeType: "image/png" } }
      ]
    },
    configuration: { blocking: false }
  })
})

it("reads an agent that leaves out kinds and writes snake_case", () => {
  const status = {
    state: "input_required",
    message: { message_id: "m", role: "agent", parts: [{ type: "text", text: "?" }] }
  }
  expect(jsonRpc.decodeEvent({ task_id: "t", status, final: true })).toStrictEqual({
    statusUpdate: {
      taskId: "t",
      status: {
        state: "TASK_STATE_INPUT_REQUIRED",
        message: { messageId: "m", role: "ROLE_AGENT", parts: [{ text: "?" }] }
      }
    }
  })
})

it("leaves an unknown state for validation to refuse", () => {
  const event = jsonRpc.decodeEvent({ kind: "task", id: "t", status: { state: "paused" } })
  expect(() => Schema.decodeUnknownSync(StreamEvent)(event)).toThrow("state")
})

it("leaves 1.0 untouched", () => {
  const event = { message }
  expect(dialectOf("1.0", "HTTP+JSON").encodeEvent(event)).toBe(event)
  expect(dialectOf("1.0", "JSONRPC").decodeEvent(event)).toBe(event)
})

it("puts the endpoint and the security scheme where a 0.3 client looks for them", () => {
  const card = {
    securitySchemes: { key: { apiKeySecurityScheme: { location: "header", name: "x-key" } } },
    securityRequirements: [{ schemes: { key: { list: [] } } }]
  }
  expect(legacyCardFields(card, { JSONRPC: "http://a.test/", "HTTP+JSON": "http://a.test/rest" })).toMatchObject({
    url: "http://a.test/",
    preferredTransport: "JSONRPC",
    additionalInterfaces: [{ transport: "JSONRPC" }, { transport: "HTTP+JSON", url: "http://a.test/rest" }],
    securitySchemes: { key: { ...card.securitySchemes.key, type: "apiKey", in: "header", name: "x-key" } },
    security: [{ key: [] }]
  })
})
