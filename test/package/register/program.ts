// A program that registers a type for `context`. That holds for a whole compilation, so register.test.ts gives it its own.
import { Effect, Schema } from "effect"
import { Call, defineSkill, Tool, type Toolbox } from "effect-troupe"
import * as Agent from "effect-troupe/Agent"
import type { Durable } from "effect-troupe/durable"
import { expectTypeOf } from "vitest"
import type { Session } from "./session.ts"

const description = "A tool"

export const whoami = Tool.fromPromise("whoami", {
  description,
  inputSchema: Schema.Struct({}),
  active: (context) => expectTypeOf(context).toEqualTypeOf<Session>(),
  asIntent: { when: (context) => expectTypeOf(context).toEqualTypeOf<Session>() },
  authorize: (_, { context }) => expectTypeOf(context).toEqualTypeOf<Session>(),
  needsApproval: (_, { context }) => expectTypeOf(context).toEqualTypeOf<Session>(),
  modelTools: [
    Tool.view({ id: "me", active: (context) => expectTypeOf(context).toEqualTypeOf<Session>() }),
    { id: "myself", asIntent: (context) => expectTypeOf(context).toEqualTypeOf<Session>() }
  ],
  execute: (_, { context }) => expectTypeOf(context).toEqualTypeOf<Session>()
})

export const current = Tool.make("current", {
  description,
  execute: () => Effect.map(Call.current, ({ context }) => expectTypeOf(context).toEqualTypeOf<Session>())
})

export const skill = defineSkill("skill", () => "", {
  needsApproval: (_, { context }) => expectTypeOf(context).toEqualTypeOf<Session>()
})

// @ts-expect-error a session has no such field
Tool.fromPromise("misspelt", { description, active: ({ admin }) => admin, execute: () => "" })

expectTypeOf<Agent.RunOptions["context"]>().toEqualTypeOf<Session | undefined>()
expectTypeOf<Agent.ResumeOptions["context"]>().toEqualTypeOf<Session | undefined>()
expectTypeOf<Call.Options["context"]>().toEqualTypeOf<Session | undefined>()
expectTypeOf<Toolbox.Options["context"]>().toEqualTypeOf<Session | undefined>()
expectTypeOf<Durable.Options["context"]>().toEqualTypeOf<Session | undefined>()

export const desk = Agent.fromTools("desk", { tools: [whoami] })
export const lead = Agent.make("lead", { tools: [desk, current] })

export const hooked = Agent.make("hooked", {
  instructions: ({ context }) => (expectTypeOf(context).toEqualTypeOf<Session>(), context.userId),
  beforeStep: ({ context }) => void expectTypeOf(context).toEqualTypeOf<Session>(),
  checkInput: (_, { context }) => void expectTypeOf(context).toEqualTypeOf<Session>(),
  checkOutput: (_, { context }) => void expectTypeOf(context).toEqualTypeOf<Session>(),
  handoffs: [lead]
})

// @ts-expect-error a session has no such field
Agent.make("misspelt", { instructions: ({ context }) => context.name })

export const given = Agent.run(lead, "Go", { context: { userId: "ann", isAdmin: false } })
export const inherited = Agent.run(lead, "Go")
// @ts-expect-error it lacks `isAdmin`
export const partial = Agent.run(lead, "Go", { context: { userId: "ann" } })
