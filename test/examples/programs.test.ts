import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished, vi } from "vitest"
import { root } from "../bundle.ts"
import { launch } from "../launch.ts"
import { startStandIn } from "../stand-ins/index.ts"
import { answer } from "./answer.ts"
import { runExample } from "./inProcess.ts"

const reading = "  [File Agent] Reading package.json"

const expectScripted = (ended: { code: unknown; stdout: string; stderr: string }, lines: ReadonlyArray<unknown>) => {
  expect(ended).toMatchObject({ code: 0, stderr: "" })
  expect(ended.stdout.trimEnd().split("\n")).toEqual([expect.stringMatching(/^Model: .*scripted/), ...lines])
}

it.each([
  ["OpenAI's Chat Completions", () => runExample("openai-chat")],
  ["OpenAI's Responses", () => runExample("openai-responses")],
  ["Anthropic", () => runExample("anthropic")],
  ["LangChain", () => runExample("langchain")]
])("the loop for %s answers from the real package.json, and says that its model is scripted", async (_, run) =>
  expectScripted(await run(), [reading, answer])
)

// The examples' own scripted model takes almost any request. The stand-in refuses what a provider would.
it.each(["openai-chat", "openai-responses", "anthropic", "langchain", "team"])(
  "%s sends only requests that its provider accepts",
  async (name) => {
    const read = { name: "file-agent_readFile", arguments: { path: "package.json" } }
    const standIn = await startStandIn({ script: [{ calls: [read] }, { text: "Read it." }] })
    onTestFinished(standIn.close)
    const send = globalThis.fetch
    const redirect = vi.spyOn(globalThis, "fetch").mockImplementation((target, init) => {
      const headers = new Headers(init?.headers)
      headers.set("authorization", `Bearer ${standIn.apiKey}`)
      const { pathname } = new URL(target instanceof Request ? target.url : target)
      return send(new URL(pathname, standIn.anthropicUrl), { ...init, headers })
    })
    onTestFinished(() => redirect.mockRestore())

    expect(await runExample(name)).toMatchObject({ code: 0, stdout: expect.stringContaining("Answer: Read it.") })
    expect(standIn.rejections).toEqual([])
    expect(standIn.requests).toHaveLength(2)
  }
)

it("team answers through two agents, and leaves nothing that keeps its process alive", async () => {
  const { ended } = await launch("examples/team.ts")

  expectScripted(await ended, ["  [Lead] Asking my team (trace demo-1)", reading, answer])
})

it("workers starts every scout before one ends, and answers when the budget is spent", async () => {
  const cities = ["Lisbon", "Oslo", "Quito"]

  expectScripted(await runExample("workers"), [
    "  [lead] starts: Where to go?",
    ...cities.map((city) => `  [lead > scout] starts: ${city}`),
    ...cities.map(() => expect.stringMatching(/ends: \w+ is worth a visit/)),
    "Answer: I have 3 reports.",
    "Stopped by tokenBudget after 1200 tokens."
  ])
})

it("approval refunds only the order that the person approved", async () => {
  expectScripted(await runExample("approval"), [
    '  [support > billing] refund {"order":"A-1"}? yes',
    "Answer: Order A-1 is refunded.",
    '  [support > billing] refund {"order":"B-2"}? no',
    expect.stringMatching(/^Answer: Tool "refund" .*approv/),
    "Refunded: A-1"
  ])
})

it("durable finishes in a second process the run that the first left waiting, and repeats no call", async () => {
  const { ended } = await launch("examples/durable.ts")

  expectScripted(await ended, [
    "The first process starts the run.",
    "  [billing] looks up A-1",
    "It exits while the run waits.",
    "The second process approves the request of support > billing.",
    "  [billing] refunds A-1",
    "Answer: Your 30 euros are on their way.",
    "Calls on record: lookup, refund, billing_ask"
  ])
})

it("pool restarts only the worker that failed, and loses no ticket", async () => {
  const { code, stderr, stdout } = await runExample("pool")
  const [notice, ...lines] = stdout.trimEnd().split("\n")

  expect({ code, stderr, notice }).toEqual({ code: 0, stderr: "", notice: expect.stringContaining("scripted") })
  expect(lines.filter((line) => line.startsWith("  ["))).toEqual([
    "  [first] starts",
    "  [second] starts",
    expect.stringMatching(/\[first] .*a planned fault/),
    "  [first] starts"
  ])
  expect(lines.filter((line) => line.includes("→"))).toEqual([
    "It crashes → bug",
    "How do I log in? → question",
    "The total is wrong → bug",
    "Is there an API? → question"
  ])
})

it("triage hands over and back, lets no card number in or out, and stops at its cost budget", async () => {
  expectScripted(await runExample("triage"), [
    "Ada: I was charged twice for A-1.",
    "  [triage] hands over to billing",
    "billing: Refunded to your card.",
    "Ada: Please use 5555555555554444 from now on.",
    "Stopped by InputRefused.",
    "Ada: My router is down too.",
    "  [billing] hands over to triage",
    "  [triage] hands over to tech",
    "Stopped by BudgetSpent.",
    "The conversation cost $0.03."
  ])
})

it("research keeps a steered message through later summaries, and every result in its history", async () => {
  const summary = expect.stringMatching(/^ {2}\[researcher] summarises \d+ messages, and keeps 4$/)

  expectScripted(await runExample("research"), [
    summary,
    "  [person] at page 100: EU only",
    summary,
    "Answer: Sales rose (EU only, from 200 pages).",
    "The history still has all 201 results."
  ])
})

it.each(["triage", "research"])("%s takes under 80 lines", (name) => {
  expect(readFileSync(join(root, "examples", `${name}.ts`), "utf8").split("\n").length).toBeLessThan(80)
})
