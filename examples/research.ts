// A long run that is steered while it works, and compacted to fit a small window: npx tsx examples/research.ts
import { Effect, Schema } from "effect"
import { Agent, type AgentEvent, Conversation, Message, type Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { show } from "./shared/terminal.ts"

const read = Tool.fromPromise("read", {
  description: "Reads one page of the survey",
  inputSchema: Schema.Struct({ page: Schema.Int }),
  execute: ({ page }) => `Page ${page}. ${"Sales of heat pumps rose again. ".repeat(25)}`
})
// Its result is the run's answer, with no further model call.
const submit = Tool.fromPromise("submit", {
  description: "Hands in the report",
  inputSchema: Schema.Struct({ report: Schema.String }),
  final: true,
  execute: ({ report }) => report
})
const researcher = Agent.make("researcher", {
  instructions: "Read the survey page by page, and then submit a report.",
  tools: [read, submit],
  maxSteps: 250,
  beforeStep: ({ step }) =>
    step >= 200 ? { note: "Time is up. Submit what you have.", tools: ["submit"] } : undefined,
  compaction: { at: 16_000, keep: 4 }
})

show("Model: scripted, not live, and so is the person. The steering and the compaction are real.")
// Like a real model, it knows only what it is sent, so whatever a summary left out would be lost.
const script = ({ allowedTools, messages, purpose }: Model.Request) => {
  const seen = messages.map(({ parts }) => Message.toText(parts)).join("\n")
  const page = Math.max(0, ...Array.from(seen.matchAll(/Page (\d+)/g), ([, number]) => Number(number)))
  const scope = seen.includes("EU only") ? "EU only" : "worldwide"
  if (purpose === "compaction") return `Page ${page} was the last that I read. The scope is ${scope}.`
  return allowedTools === undefined
    ? TestModel.call("read", { page: page + 1 })
    : TestModel.call("submit", { report: `Sales rose (${scope}, from ${page} pages).` })
}

const conversation = Conversation.make()
const onEvent = (event: AgentEvent): void => {
  if (event._tag === "Compacted")
    show(`  [researcher] summarises ${event.summarised} messages, and keeps ${event.kept}`)
  // Stands in for a person who watches the run. `send` may be called from anywhere in this process.
  if (event._tag === "ToolFinished" && Message.toText(event.parts).startsWith("Page 100.")) {
    show("  [person] at page 100: EU only")
    Conversation.send(conversation, "EU only, please.")
  }
}

const { messages, text } = await Agent.run(researcher, "How are heat pumps selling?", { conversation, onEvent }).pipe(
  Effect.provide(TestModel.layer({ researcher: script }, { strict: true })),
  Effect.runPromise
)
show(`Answer: ${text}`)
show(`The history still has all ${messages.filter(({ role }) => role === "tool").length} results.`)
