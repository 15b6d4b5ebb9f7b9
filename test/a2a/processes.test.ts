import { afterAll, describe, expect, it, onTestFinished } from "vitest"
import { connect, killAll } from "./processes/chain.ts"
import { type Api, counted } from "./processes/orders.ts"

afterAll(killAll)

/** By default no server gives up on a caller within a test, so only what the test does can stop a handler. */
const chainOf = async (apis: readonly [Api, Api, Api], orphanTimeout = 600_000) => {
  const chain = await connect(apis, orphanTimeout)
  onTestFinished(chain.leave)
  return chain
}

const effects = ["effect", "effect", "effect"] as const
const promises = ["promise", "promise", "promise"] as const
const mixed = ["effect", "promise", "effect"] as const

describe.each([
  ["Effect", effects],
  ["Promise", promises]
])("three processes, in the %s API", (_, apis) => {
  it("an abort at A stops C's handler", async () => {
    const { a, c, start } = await chainOf(apis)
    start({ route: "b c wait" })
    await c.heard("started")
    a.tell({ type: "abort" })

    expect(await c.heard("stopped")).toBe("wait")
    expect((await a.heard("outcome")).error).toMatch(/abort|interrupt/i)
  })

  it("a timeout at A stops C's handler", async () => {
    const { c, run } = await chainOf(apis)

    expect((await run({ route: "b c wait", timeout: 1000 })).error).toMatch(/deadline|timed out/)
    expect(await c.heard("stopped")).toBe("wait")
  })

  it("killing A stops C's handler", async () => {
    const { a, c, start } = await chainOf(apis, 100)
    start({ route: "b c wait" })
    await c.heard("started")
    a.kill()

    expect(await c.heard("stopped")).toBe("wait")
  })

  it("killing C is an error at A, which says that the call may have acted", async () => {
    const { a, c, start } = await chainOf(apis)
    start({ route: "b c wait" })
    await c.heard("started")
    c.kill()

    expect((await a.heard("outcome")).error).toMatch(/c_ask.*may .*have acted/)
  })

  it("an approval in C is granted at A", async () => {
    const { a, c, run } = await chainOf(apis)

    expect(await run({ route: "b c refund", answer: true })).toMatchObject({ text: "refunded" })
    expect(a.all("request")).toMatchObject([
      { kind: "approval", tool: expect.stringContaining("refund"), path: ["a", "b", "c"] }
    ])
    expect(c.all("started")).toEqual(["refund"])
  })

  it.each([
    ["says no", { answer: false }],
    ["answers with text", { answer: "yes" }],
    ["has nobody to ask", {}]
  ])("an approval in C is denied when A %s", async (_, person) => {
    const { c, run } = await chainOf(apis)
    const { error, text } = await run({ route: "b c refund", ...person })

    expect(error ?? text).toMatch(/approv/)
    expect(c.all("started")).toEqual([])
  })

  it("a question in C is answered at A", async () => {
    const { a, run } = await chainOf(apis)

    expect(await run({ route: "b c question", answer: "青\nblue" })).toMatchObject({ text: "青\nblue" })
    expect(a.all("request")).toMatchObject([{ kind: "question", question: "Which colour?", path: ["a", "b", "c"] }])
  })

  it("a call from B back to A is refused", async () => {
    const { a, run } = await chainOf(apis)
    const { error, text } = await run({ route: "b a inspect" })

    expect(error ?? text).toContain("a → b → a")
    expect(a.all("started")).toEqual([])
  })

  it("metadata reaches C intact", async () => {
    const { run } = await chainOf(apis)
    const metadata = { tenant: "Ünï 東京 🎭", note: "one\r\nx-extra: two\n", ключ: " padded ", MixedCase: "100%25" }
    const { text = "" } = await run({ route: "b c inspect", metadata })

    expect(JSON.parse(text).metadata).toEqual(metadata)
  })

  it("C's progress reaches A once and in order", async () => {
    const { a, run } = await chainOf(apis)

    expect(await run({ route: "b c count" })).toMatchObject({ text: "counted" })
    expect(a.all("progress")).toEqual(counted)
  })
})

describe.each([
  { middle: "an Effect agent", apis: effects, priceOfB: 10 },
  { middle: "a Promise handler", apis: mixed, priceOfB: 0 }
])("the call tree, through $middle", ({ apis, priceOfB }) => {
  it("C keeps the deadline even when A and B are frozen", async () => {
    const { a, b, c, start } = await chainOf(apis)
    start({ route: "b c wait", timeout: 1000 })
    await c.heard("started")
    for (const { signal } of [a, b]) {
      signal("SIGSTOP")
      onTestFinished(() => void signal("SIGCONT"))
    }

    expect(await c.heard("stopped")).toBe("wait")
  })

  it("C knows its path, and what is left of the budget", async () => {
    const { run } = await chainOf(apis)
    const { text = "" } = await run({ route: "b c inspect", tokenBudget: 5000 })

    expect(JSON.parse(text)).toMatchObject({ path: ["a", "b", "c"], tokensLeft: 5000 - 1 - priceOfB - 100 })
  })

  it("a budget that C spends stops every model", async () => {
    const { a, b, c, run } = await chainOf(apis)
    const { error, usage } = await run({ route: "b c inspect", tokenBudget: 50 })

    expect(error).toMatch(/budget/)
    expect(usage?.inputTokens).toBe(1 + priceOfB + 100)
    expect([a, b, c].flatMap(({ all }) => all("model"))).toEqual(priceOfB ? ["a", "b", "c"] : ["a", "c"])
  })

  it.each([
    [2, [], /deep|depth/i],
    [3, ["count"], /^counted$/]
  ])("a maxDepth of %i at A decides whether C may run", async (maxDepth, started, said) => {
    const { c, run } = await chainOf(apis)
    const { error, text } = await run({ route: "b c count", maxDepth })

    expect(error ?? text).toMatch(said)
    expect(c.all("started")).toEqual(started)
  })

  it.each(["inspect", "question", "refund"])(
    "A's usage counts each model call once, over a call of %s",
    async (action) => {
      const { run } = await chainOf(apis)
      const { usage } = await run({ route: `b c ${action}`, answer: true })

      expect(usage).toMatchObject({
        inputTokens: 2 * (1 + priceOfB + 100),
        byModel: { "model-c": { inputTokens: 200 } },
        unreported: []
      })
    }
  )

  it("A's usage keeps what C spent before it was killed", async () => {
    const { a, c, start } = await chainOf(apis)
    start({ route: "b c wait" })
    await a.heard("progress")
    c.kill()

    expect((await a.heard("outcome")).usage?.inputTokens).toBe(1 + priceOfB + 100)
  })

  it("events reach A once and in order, and their keys form one tree", async () => {
    const { a, run } = await chainOf(apis)
    await run({ route: "b c question", answer: "blue" })
    const events = a.all("event")
    const ofC = events.filter((event) => (event._tag === "InputRequested" ? event.request : event).path.at(-1) === "c")

    expect(ofC.map(({ _tag }) => _tag)).toEqual([
      "ToolStarted",
      "AgentStarted",
      "ToolStarted",
      "InputRequested",
      "InputAnswered",
      "ToolFinished",
      "StepFinished",
      "TextDelta",
      "StepFinished",
      "AgentFinished",
      "ToolFinished"
    ])
    expect(new Set(events.map(({ _tag, key }) => `${_tag} ${key}`)).size).toBe(events.length)
    const parents = new Map([[events[0]?.key, events[0]?.parentKey]])
    for (const { key, parentKey } of events) {
      if (parents.has(key)) expect(parentKey).toBe(parents.get(key))
      else expect([...parents.keys()]).toContain(parentKey)
      parents.set(key, parentKey)
    }
  })

  it("all spans share one trace", async () => {
    const { a, b, c, run } = await chainOf(apis)
    await run({ route: "b c question", answer: "blue" })
    const spans = [a, b, c].flatMap(({ all }) => all("span"))

    expect(a.all("span").map(({ name }) => name)).toContain("invoke_agent b")
    expect(c.all("span").map(({ name }) => name)).toContain("execute_tool question")
    expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(1)
  })
})

it("each span but the root has its parent in one of the three processes", async () => {
  const { a, b, c, run } = await chainOf(effects)
  await run({ route: "b c inspect" })
  const spans = [a, b, c].flatMap(({ all }) => all("span"))
  const known = new Set<string | undefined>(spans.map(({ spanId }) => spanId))

  expect(spans.filter(({ parentId }) => !known.has(parentId))).toEqual([a.all("span")[0]])
})

it("an InputRequested from C has the place of the call that asked, as it has in one process", async () => {
  const { a, run } = await chainOf(effects)
  await run({ route: "b c question", answer: "blue" })
  const asker = a.all("event").find((event) => event._tag === "ToolStarted" && event.name === "question")

  expect(a.all("event").filter(({ _tag }) => _tag === "InputRequested")).toMatchObject([
    { key: asker?.key, path: ["a", "b", "c"] }
  ])
})

it("the deadline stops C's handler even when A has frozen with its sockets open", async () => {
  const { a, c, start } = await chainOf(effects)
  start({ route: "b c wait", timeout: 1500 })
  await c.heard("started")
  a.signal("SIGSTOP")
  onTestFinished(() => a.kill())

  expect(await c.heard("stopped")).toBe("wait")
})
