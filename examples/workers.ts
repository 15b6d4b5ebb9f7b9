// A lead with parallel workers under one token budget: npx tsx examples/workers.ts
import { Effect } from "effect"
import { Agent, type AgentEvent, Message } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { show } from "./shared/terminal.ts"

const scout = Agent.make("scout", { description: "Reports on one city", instructions: "Be brief." })
// When the budget is spent, the lead gets one last call to answer with what it has.
const lead = Agent.make("lead", { instructions: "Send a scout to each city.", tools: [scout], onLimit: "answer" })

show("Model: scripted, not live. The loop, the budget and the results are real.")
const scripted = TestModel.layer(
  {
    // Left to itself, this lead would send out scouts for ever.
    lead: ({ messages, toolChoice }) =>
      toolChoice === "auto"
        ? ["Lisbon", "Oslo", "Quito"].map((message) => TestModel.call("scout_ask", { message }))
        : `I have ${messages.filter((message) => message.role === "tool" && !message.isError).length} reports.`,
    scout: ({ messages }) =>
      Effect.as(Effect.sleep("20 millis"), {
        text: `${Message.toText(messages[0]?.parts ?? [])} is worth a visit.`,
        usage: { inputTokens: 300, outputTokens: 100 }
      })
  },
  { strict: true }
)

const onEvent = (event: AgentEvent): void => {
  if (event._tag === "AgentStarted") show(`  [${event.path.join(" > ")}] starts: ${Message.toText(event.input)}`)
  if (event._tag === "ToolFinished") show(`  [${event.path.join(" > ")}] ends: ${Message.toText(event.parts)}`)
}

const { stopReason, text, usage } = await Agent.run(lead, "Where to go?", { tokenBudget: 1000, onEvent }).pipe(
  Effect.provide(scripted),
  Effect.runPromise
)
show(`Answer: ${text}`)
// Calls that are in flight when the budget runs out may overshoot it. No new one starts.
show(`Stopped by ${stopReason} after ${usage.inputTokens + usage.outputTokens} tokens.`)
