// Agents with a scripted model of their own, so that a test can define the same agent again as a deploy would.
import { setTimeout } from "node:timers/promises"
import { Effect, Schema } from "effect"
import { Agent, type Call, Message, Model, type Supervision, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { z } from "zod"
import { ask, tool } from "./kit.ts"

export type Lead = Agent.ModelAgent<string>

/** The call that a model makes in one step, or several that it makes at once. */
type Turn = Model.Reply | Array<Model.Reply>

interface Options {
  readonly instructions?: string
  readonly maxResultSize?: number
  readonly onFailure?: "escalate" | Supervision.Restart
  /** Gets the agent's id each time that its model is really asked. */
  readonly asked?: Array<string>
}

export const resultTexts = (messages: ReadonlyArray<Message.Message>) =>
  messages.flatMap(({ parts, role }) => (role === "tool" ? [Message.toText(parts)] : []))

/** An agent that takes `turns` in order, and then replies with the results that it was given. Each reply costs 10 tokens. */
export const scripted = (
  id: string,
  tools: ReadonlyArray<Tool.Tool | Agent.Agent>,
  turns: ReadonlyArray<Turn>,
  { asked, ...options }: Options = {}
): Lead => {
  const reply = ({ messages }: Model.Request): Model.Reply => {
    asked?.push(id)
    const turn = turns[messages.filter(({ role }) => role === "assistant").length]
    const usage = { inputTokens: 9, outputTokens: 1 }
    if (turn === undefined) return { text: resultTexts(messages).join(" | "), usage }
    return { toolCalls: [turn].flat().flatMap(({ toolCalls = [] }) => toolCalls), usage }
  }
  const model = Model.make({ name: "scripted", generate: (request) => Effect.sync(() => reply(request)) })
  return Agent.make(id, { tools, model, ...options })
}

/** An agent whose one call is to a hand-written tool that does `work`. */
export const handling = (work: Effect.Effect<unknown, unknown>, id = "lead") =>
  scripted(id, [tool("handle", work)], [TestModel.call("handle")])

export const delegating = (clerk: Lead) => scripted("lead", [clerk], [ask(clerk.id)])

/** Calls a tool from hand-written code. */
export const calling = (callee: Tool.Tool, input: unknown = {}) =>
  Agent.call(Agent.fromTools("till", { tools: [callee] }), callee.id, input)

/** Makes an agent that calls each tool in turn with `input`, and replies with their results. */
type Place = (tools: ReadonlyArray<Tool.Tool>, input?: object) => Lead

const inTurn = (id: string, ...[tools, input]: Parameters<Place>) =>
  scripted(
    id,
    tools,
    tools.map((each) => TestModel.call(each.id, input))
  )

/** The places in a tree from which a tool can be called. */
export const places: Array<readonly [string, Place]> = [
  ["the model", (tools, input) => inTurn("lead", tools, input)],
  ["a sub-agent", (tools, input) => delegating(inTurn("clerk", tools, input))],
  [
    "a hand-written tool",
    (tools, input) => {
      const outcomes = Effect.forEach(tools, (each) =>
        Effect.catch(calling(each, input), ({ message }) => Effect.succeed(message))
      )
      return handling(Effect.map(outcomes, (texts) => texts.join(" | ")))
    }
  ]
]

/** Makes a run wait for a person. */
export const ship = tool("ship", Effect.succeed("shipped"), { needsApproval: true })

/** A tool that is not safe to repeat. It adds each item that it charges for to `charged`. */
export const charging = (charged: Array<string>) =>
  Tool.make("charge", {
    description: "Charges for an item",
    inputSchema: Schema.Struct({ item: Schema.String }),
    execute: ({ item }) => Effect.sync(() => (charged.push(item), `charged ${item}`))
  })

/** Checks its input with I/O, which is the point of its timer: no latch could tell that a run has waited for it. */
export const asyncSchema = z.looseObject({}).refine(() => setTimeout(30, true))

/** What a request is about: its question, or the tool that needs approval. */
export const subjectOf = (request: Call.InputRequest) => (request.kind === "approval" ? request.tool : request.question)
